/* The client's side of a gRPC call: its deadline, and counting the status that it is given. */
#include "proxy/http/exchange/state.h"

static void count_status(struct exchange *exchange, const struct http_head *fields)
{
    enum grpc_status status = grpc_status_in(fields);
    if (status == GRPC_NO_STATUS || exchange->log.grpc_status != GRPC_NO_STATUS)
        return;
    exchange->log.grpc_status = status;
    exchange_count(exchange, LISTENER_GRPC_OK + status);
}

/* A call that fails at once has its status in the head. Others have it in the trailers. */
static void on_head(struct filter *filter UNUSED, struct exchange *exchange, struct http_head *head)
{
    count_status(exchange, head);
}

static bool on_piece(struct filter *filter UNUSED, struct exchange *exchange, struct piece *piece)
{
    count_status(exchange, piece->trailers);
    return true;
}

static const struct filter_kind status_filter = {
    .name = "grpc_status",
    .on_head = on_head,
    .on_piece = on_piece,
};

void exchange_detect_grpc(struct exchange *exchange)
{
    struct request_message *message = &exchange->message;
    message->is_grpc =
        slice_is(message->head.method, "POST") && grpc_has_content_type(&message->head);
    if (!message->is_grpc)
        return;
    nanos timeout = grpc_timeout_parse(http_head_value(&message->head, "grpc-timeout"));
    message->grpc_deadline = deadline_after(exchange->log.started_at, timeout);
    exchange_add_filter(exchange, &status_filter, sizeof(struct filter));
}
