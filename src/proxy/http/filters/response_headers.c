/* Applies `response_headers` to every response, including those that evenkeel makes itself. */
#include "proxy/http/header_edits.h"

static const void *compile(struct pipeline_builder *builder)
{
    return header_edits_compile(builder, &builder->options->response_headers);
}

static void on_head(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    header_edits_apply(filter->config, head, exchange_arena(exchange));
}

const struct filter_kind response_headers_filter = {
    .name = "response_headers",
    .compile = compile,
    .on_head = on_head,
};
