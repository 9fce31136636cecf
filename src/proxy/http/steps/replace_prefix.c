/* Replaces the start of the path, as the route's `replace_prefix` says. The query stays. */
#include "proxy/http/pipeline.h"
#include "route/path.h"

static const void *compile(struct pipeline_builder *builder)
{
    return builder_copy_prefix(builder);
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    const struct prefix_config *prefix = config;
    struct request_message *message = exchange_message(exchange);
    struct arena *arena = exchange_arena(exchange);
    if (message->request.path.length == 0) /* OPTIONS * */
        return STAGE_NEXT;

    struct slice target = message->head.target;
    struct slice rest = target;
    struct slice path = slice_split(&rest, '?');
    message->head.target =
        ARENA_JOIN(arena, path_replace_prefix(path, prefix->from, prefix->to, arena),
                   slice_from(target, path.length));
    return STAGE_NEXT;
}

const struct stage_kind replace_prefix_step = {
    .name = "replace_prefix",
    .compile = compile,
    .run = run,
};
