#include "proxy/http/steps/buffer/response.h"

#include "proxy/http/pipeline.h"
#include "proxy/http/steps/buffer/exchange_spool.h"

struct response_buffer {
    struct filter filter;
    struct exchange *exchange;
    struct spool *spool; /* NULL while the client keeps up */
    struct http_head *trailers;
    bool is_on;
    bool holds_end; /* the last piece has been read, and not yet delivered */
    bool is_full;
};

extern const struct stage_kind buffer_response_step;

static const void *compile(struct pipeline_builder *builder)
{
    builder->pipeline->buffers_responses =
        route_forwards(builder->route) &&
        builder_buffering(builder).response == BUFFER_RESPONSE_ALL;
    return builder->pipeline->buffers_responses ? NO_SETTINGS : NULL;
}

/* The sender of a live stream needs to feel that its client is slow, and may then skip ahead. */
static bool is_live_stream(const struct request_message *request, const struct http_head *response)
{
    return response->status == 101 || request->is_grpc ||
           http_head_has_type(response, "text/event-stream") ||
           slice_is_any_case(http_head_value(response, "X-Accel-Buffering"), "no");
}

static void on_head(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    ((struct response_buffer *)filter)->is_on = !is_live_stream(exchange_message(exchange), head);
}

static void finish(struct filter *filter, struct exchange *exchange UNUSED)
{
    spool_free(((struct response_buffer *)filter)->spool);
}

static const struct filter_kind buffer_filter = {
    .name = "buffer_response",
    .on_head = on_head,
    .finish = finish,
};

static enum stage_result run(struct exchange *exchange, const void *config UNUSED, void **state)
{
    struct response_buffer *buffer = *state =
        exchange_add_filter(exchange, &buffer_filter, sizeof *buffer);
    if (buffer)
        buffer->exchange = exchange;
    return STAGE_NEXT;
}

const struct stage_kind buffer_response_step = {
    .name = "buffer_response",
    .compile = compile,
    .run = run,
};

struct response_buffer *response_buffer_of(struct exchange *exchange)
{
    if (!exchange_pipeline(exchange)->buffers_responses)
        return NULL;
    struct response_buffer *buffer = *exchange_state_of(exchange, &buffer_response_step);
    return buffer && buffer->is_on ? buffer : NULL;
}

static void deliver(struct response_buffer *buffer, const struct upstream_request *upstream,
                    struct piece *piece)
{
    if (piece->is_last && upstream->end_reason == COMPLETED_PROXIED)
        exchange_end(buffer->exchange, COMPLETED_PROXIED);
    exchange_deliver(buffer->exchange, piece);
}

/* deliver_held and read_ahead return 0 if they moved no piece, or else its size plus one. */

static size_t deliver_held(struct response_buffer *buffer, const struct upstream_request *upstream)
{
    if (!buffer->spool || !exchange_can_deliver(buffer->exchange))
        return 0;
    struct piece piece = {.data = spool_read(buffer->spool)};
    bool is_drained = spool_unread(buffer->spool) == 0;
    if (piece.data.length == 0 && !is_drained)
        return 0;

    size_t size = piece.data.length;
    piece.is_last = is_drained && buffer->holds_end;
    piece.trailers = piece.is_last ? buffer->trailers : NULL;
    if (size > 0 || piece.is_last)
        deliver(buffer, upstream, &piece);
    if (is_drained) {
        spool_free(buffer->spool);
        buffer->spool = NULL;
    }
    return size + 1;
}

static size_t read_ahead(struct response_buffer *buffer, struct upstream_request *upstream)
{
    struct exchange *exchange = buffer->exchange;
    struct piece piece;
    buffer->is_full = buffer->spool && !spool_make_room(buffer->spool);
    if (buffer->is_full || !exchange_is_active(exchange) ||
        !upstream_request_read(upstream, &piece))
        return 0;

    size_t size = piece.wire_size;
    if (!buffer->spool && exchange_can_deliver(exchange)) {
        deliver(buffer, upstream, &piece);
        return size + 1;
    }
    if (!buffer->spool)
        buffer->spool = exchange_spool_create(exchange, SPOOL_FOR_RESPONSE);
    if (piece.trailers)
        buffer->trailers = http_head_copy(piece.trailers, exchange_arena(exchange));
    if (!buffer->spool || exchange_arena(exchange)->failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else
        spool_write(buffer->spool, piece.data);
    buffer->holds_end = piece.is_last;
    return size + 1;
}

/* Without room in the file, the backend just waits for the client, as it does with no buffer. */
static void report_errors(struct response_buffer *buffer)
{
    int failure = spool_failure(buffer->spool);
    int error = failure != 0 ? failure : spool_write_error(buffer->spool);
    if (error != 0)
        exchange_spool_warn(buffer->exchange, SPOOL_FOR_RESPONSE, error);
    if (failure != 0)
        exchange_end(buffer->exchange, REJECTED_RESOURCES);
}

void response_buffer_relay(struct response_buffer *buffer, struct upstream_request *upstream)
{
    struct exchange *exchange = buffer->exchange;
    for (size_t moved = 0, size = 1; size > 0; moved += size) {
        if (moved >= exchange_bytes_per_turn(exchange) && exchange_is_active(exchange)) {
            exchange_yield(exchange);
            break;
        }
        size = deliver_held(buffer, upstream);
        size += read_ahead(buffer, upstream);
    }
    if (!buffer->spool)
        return;

    report_errors(buffer);
    if (upstream->end_reason != NOT_ENDED) {
        exchange_detach_upstream(exchange);
        upstream_request_finish(upstream);
    }
}

bool response_buffer_is_empty(const struct response_buffer *buffer)
{
    return !buffer->spool;
}

bool response_buffer_is_full(const struct response_buffer *buffer)
{
    return buffer->is_full;
}
