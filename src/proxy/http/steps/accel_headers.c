/* Rack reads these two headers to learn how its proxy maps files. On a route that follows
 * X-Accel-Redirect they are for the operator to set, so a client's own are removed. */
#include "proxy/http/pipeline.h"

static const void *compile(struct pipeline_builder *builder)
{
    return builder->config->accel_redirect.count > 0 ? NO_SETTINGS : NULL;
}

static enum stage_result run(struct exchange *exchange, const void *config UNUSED,
                             void **state UNUSED)
{
    struct request_message *message = exchange_message(exchange);
    if (!message_begin_edits(message))
        return exchange_end(exchange, REJECTED_RESOURCES);
    http_head_remove_alike(&message->head, slice_of("X-Accel-Mapping"));
    http_head_remove_alike(&message->head, slice_of("X-Sendfile-Type"));
    return STAGE_NEXT;
}

const struct stage_kind accel_headers_step = {
    .name = "accel_headers",
    .compile = compile,
    .run = run,
};
