/* Keeps the parameters of `cache.ignore_params` from the backend. They are not in the cache key, so
 * a response that depended on one would be served to everyone. */
#include "proxy/http/pipeline.h"
#include "route/query.h"

static const void *compile(struct pipeline_builder *builder)
{
    const slice_list *own = &builder->config->cache.ignore_params;
    slice_list *patterns = own->count > 0 ? arena_take(builder->arena, sizeof *patterns) : NULL;
    if (patterns)
        *patterns = slice_list_copy(*own, builder->arena);
    return patterns;
}

/* A PURGE may go on to caches that have stored what this one asked them for. */
static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    const slice_list *patterns = config;
    struct request *request = exchange_request(exchange);
    struct http_head *head = &exchange_message(exchange)->head;
    if (slice_is(head->method, "GET") || slice_is(head->method, "HEAD") ||
        slice_is(head->method, "PURGE")) {
        head->target = query_remove(head->target, *patterns, request->arena);
        request->cached_target = query_remove(request->target, *patterns, request->arena);
    }
    return STAGE_NEXT;
}

const struct stage_kind ignore_params_step = {
    .name = "ignore_params",
    .compile = compile,
    .run = run,
};
