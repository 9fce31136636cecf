/* Applies `request_headers`. Some servers merge trailers into the headers, so a field that the
 * operator sets or removes is removed from the trailers as well. */
#include "proxy/http/header_edits.h"

static const void *compile(struct pipeline_builder *builder)
{
    return header_edits_compile(builder, &builder->options->request_headers);
}

static void strip_trailers(struct filter *filter, struct exchange *exchange UNUSED,
                           struct piece *piece)
{
    if (piece->trailers)
        header_edits_strip(filter->config, piece->trailers);
}

static const struct filter_kind trailer_filter = {
    .name = "request_trailers",
    .on_request_piece = strip_trailers,
};

static enum stage_result run(struct exchange *exchange, const void *edits, void **state UNUSED)
{
    struct request_message *message = exchange_message(exchange);
    if (!message_begin_edits(message))
        return exchange_end(exchange, REJECTED_RESOURCES);
    const char *fault = header_edits_apply(edits, &message->head,
                                           &(struct value_source){.request = &message->request});
    if (fault)
        return exchange_reject(exchange, REJECTED_BAD_REQUEST, (struct http_fault){.rule = fault});

    if (message->body.trailers) {
        header_edits_strip(edits, message->body.trailers);
    } else if (!message->body.is_complete) {
        struct filter *filter = exchange_add_filter(exchange, &trailer_filter, sizeof *filter);
        if (filter)
            filter->config = edits;
    }
    return STAGE_NEXT;
}

const struct stage_kind request_headers_step = {
    .name = "request_headers",
    .compile = compile,
    .run = run,
};
