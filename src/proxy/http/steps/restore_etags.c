/* Compression changes a response's entity tag (see http/etag.h). This step gives the origin back
 * its own tags in the conditions of a request. */
#include "http/etag.h"
#include "proxy/http/pipeline.h"

static const void *compile(struct pipeline_builder *builder)
{
    static const bool compresses[] = {false, true};
    return route_forwards(builder->route) ? &compresses[route_compresses(builder->route)] : NULL;
}

/* A range of the plain bytes must never be joined to compressed bytes. So If-Range keeps its weak
 * tag, and so does If-Match in a request that has a Range. */
static bool may_restore(const struct http_head *request, struct slice name)
{
    return slice_is_any_case(name, "If-None-Match") || slice_is_any_case(name, "If") ||
           (slice_is_any_case(name, "If-Match") && !http_head_find(request, slice_of("Range")));
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    struct request_message *message = exchange_message(exchange);
    struct http_head *head = &message->head;
    bool is_compressing = *(const bool *)config;

    /* A client may read through a route that compresses and write through one that does not. */
    if (slice_is(head->method, "GET") && !is_compressing)
        return STAGE_NEXT;

    for (size_t i = 0; i < head->fields.count; i++) {
        struct http_field field = head->fields.items[i];
        if (!may_restore(head, field.name))
            continue;
        struct slice restored = etag_restore_all(field.value, exchange_arena(exchange));
        if (restored.length != field.value.length && message_begin_edits(message))
            head->fields.items[i].value = restored;
    }
    return STAGE_NEXT;
}

const struct stage_kind restore_etags_step = {
    .name = "restore_etags",
    .compile = compile,
    .run = run,
};
