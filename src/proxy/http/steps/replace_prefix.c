/* Replaces the start of the path, as the route's `replace_prefix` says. The query stays. */
#include "proxy/http/filters/restore_prefix.h"
#include "proxy/http/pipeline.h"
#include "route/path.h"

static const void *compile(struct pipeline_builder *builder)
{
    const struct prefix_config *prefix = builder_copy_prefix(builder);
    struct prefix_route *route = prefix ? arena_take(builder->arena, sizeof *route) : NULL;
    if (route)
        *route = (struct prefix_route){prefix, builder_route_target(builder)};
    return route;
}

/* An X-Forwarded-Prefix that is still there is a trusted proxy's, which took its own prefix off
 * first. */
static void announce_prefix(struct request_message *message, struct slice from, struct arena *arena)
{
    struct slice name = slice_of("X-Forwarded-Prefix");
    struct slice outer = http_head_value(&message->head, name.data);
    struct slice own = path_spell_prefix(from, arena);
    if (own.length == 0 || !message_begin_edits(message) ||
        !http_head_reserve(&message->head, 1, arena))
        return;
    http_head_remove(&message->head, name);
    http_head_add(&message->head, (struct http_field){name, path_join(outer, own, arena),
                                                      .kind = FIELD_FORWARDED_OTHER});
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    const struct prefix_config *prefix = ((const struct prefix_route *)config)->prefix;
    struct request_message *message = exchange_message(exchange);
    struct arena *arena = exchange_arena(exchange);
    if (message->request.path.length == 0) /* OPTIONS * */
        return STAGE_NEXT;

    struct slice target = message->head.target;
    struct slice query = target;
    struct slice path = slice_split(&query, '?');
    struct slice rest;
    if (!path_after_prefix(path, prefix->from, &rest, arena))
        return STAGE_NEXT;
    message->head.target =
        ARENA_JOIN(arena, path_join(prefix->to, rest, arena), slice_from(target, path.length));
    if (!prefix->responses)
        return STAGE_NEXT;

    announce_prefix(message, prefix->from, arena);
    struct filter *filter = exchange_add_filter(exchange, &restore_prefix_filter, sizeof *filter);
    if (filter)
        filter->config = config;
    return STAGE_NEXT;
}

const struct stage_kind replace_prefix_step = {
    .name = "replace_prefix",
    .compile = compile,
    .run = run,
};
