/* Refuses a request whose body is larger than `max_body`. */
#include "proxy/http/pipeline.h"

struct size_check {
    struct filter filter;
    uint64_t max_body;
};

static const void *compile(struct pipeline_builder *builder)
{
    if (builder->options->max_body == 0)
        return builder->inherited;
    uint64_t *max_body = arena_take(builder->arena, sizeof *max_body);
    if (max_body)
        *max_body = builder->options->max_body;
    return max_body;
}

static void on_request_piece(struct filter *filter, struct exchange *exchange,
                             struct piece *piece UNUSED)
{
    if (exchange_message(exchange)->body.received > ((struct size_check *)filter)->max_body)
        exchange_end(exchange, REJECTED_BODY_TOO_LARGE);
}

static const struct filter_kind size_filter = {
    .name = "max_body",
    .on_request_piece = on_request_piece,
};

static enum stage_result run(struct exchange *exchange, const void *config, void **state UNUSED)
{
    const struct request_message *message = exchange_message(exchange);
    uint64_t max_body = *(const uint64_t *)config;
    bool is_sized = message->head.framing == BODY_SIZED;
    if (message->body.received > max_body || (is_sized && message->head.content_length > max_body))
        return exchange_end(exchange, REJECTED_BODY_TOO_LARGE);

    if (!is_sized && !message->body.is_complete) {
        struct size_check *check = exchange_add_filter(exchange, &size_filter, sizeof *check);
        if (check)
            check->max_body = max_body;
    }
    return STAGE_NEXT;
}

const struct stage_kind max_body_step = {
    .name = "max_body",
    .compile = compile,
    .run = run,
};
