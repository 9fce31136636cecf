/* Applies `response_headers` to every response, including those that evenkeel makes itself. */
#include "observe/end_reason.h"
#include "proxy/http/header_edits.h"

static const void *compile(struct pipeline_builder *builder)
{
    return header_edits_compile(builder, &builder->options->response_headers);
}

static void on_head(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    const struct compiled_edits *edits = filter->config;
    struct http_head unedited = *head;
    struct value_source source = {exchange_request(exchange), .response = &unedited};
    if (edits->values & VALUE_SET(VALUE_BACKEND_NAME))
        source.backend = exchange_backend_name(exchange);
    header_edits_apply(edits, head, &source);

    /* A lifetime that is meant for a route's files would keep a passing 404 or 502 in caches, or
     * a redirect to sign in. */
    if (head->status >= 300 && end_reason_is_error(exchange_end_reason(exchange))) {
        http_head_remove(head, slice_of("Cache-Control"));
        http_head_append(head, "Cache-Control", slice_of("no-store"), exchange_arena(exchange));
    }
}

const struct filter_kind response_headers_filter = {
    .name = "response_headers",
    .compile = compile,
    .on_head = on_head,
};
