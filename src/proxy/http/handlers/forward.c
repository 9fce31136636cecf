/* Forwards a request to a backend, and relays the response. */
#include "proxy/http/handlers/forward.h"

#include "proxy/http/pipeline.h"
#include "proxy/http/steps/buffer/response.h"

struct upstream_request *forward_create(struct exchange *exchange, struct upstream_target *target)
{
    struct upstream_request *upstream = arena_take(exchange_arena(exchange), sizeof *upstream);
    if (!upstream)
        return NULL;
    upstream_request_init(upstream, &exchange_worker(exchange)->upstream,
                          exchange_message(exchange), target, exchange_generation(exchange));
    exchange_attach_upstream(exchange, upstream);
    return upstream;
}

/* Adds `size` to what has moved in this turn. Returns false if others should have their turn. */
static bool may_move_more(struct exchange *exchange, size_t *moved, size_t size)
{
    *moved += size + 1;
    if (*moved < exchange_bytes_per_turn(exchange))
        return true;
    exchange_yield(exchange);
    return false;
}

static void upload(struct exchange *exchange, struct upstream_request *upstream)
{
    const struct request_body *body = &exchange_message(exchange)->body;
    size_t moved = 0;
    while (!body->is_complete && exchange_is_active(exchange) &&
           upstream_request_can_write(upstream)) {
        size_t size = exchange_splice_request(exchange);
        if (size == 0) {
            struct piece piece;
            if (!exchange_read_body(exchange, &piece))
                return;
            upstream_request_write(upstream, &piece);
            size = piece.wire_size;
        }
        if (!may_move_more(exchange, &moved, size))
            return;
    }
}

static void deliver(struct exchange *exchange, struct upstream_request *upstream,
                    struct piece *piece)
{
    if (upstream->end_reason == COMPLETED_PROXIED)
        exchange_end(exchange, COMPLETED_PROXIED);
    exchange_deliver(exchange, piece);
}

/* Returns true, without delivering it, if a piece has the final head. */
static bool download(struct exchange *exchange, struct upstream_request *upstream,
                     struct piece *piece)
{
    size_t moved = 0;
    while (exchange_can_deliver(exchange)) {
        size_t size = exchange_splice_response(exchange);
        if (size == 0) {
            if (!upstream_request_read(upstream, piece))
                break;
            if (piece_has_final_head(piece))
                return true;
            size = piece->wire_size;
            deliver(exchange, upstream, piece);
        }
        if (!may_move_more(exchange, &moved, size))
            break;
    }
    return false;
}

bool forward_await_head(struct exchange *exchange, struct upstream_request *upstream,
                        struct piece *piece)
{
    /* A backend may be granted or connected in the same turn in which the client leaves. */
    if (upstream_request_has_queued(upstream)) {
        struct channel_state client = exchange_client_state(exchange);
        if (client.peer_ended || client.is_broken)
            upstream_request_on_half_close(upstream);
    }
    upstream_request_advance(upstream);
    upload(exchange, upstream);
    return download(exchange, upstream, piece);
}

void forward_relay(struct exchange *exchange, struct upstream_request *upstream,
                   struct piece *first)
{
    if (first) {
        upstream_request_set_cookie(upstream, first->head);
        deliver(exchange, upstream, first);
    } else if (upstream->end_reason == NOT_ENDED) {
        upstream_request_advance(upstream);
        upload(exchange, upstream);
    }
    struct piece piece;
    struct response_buffer *buffer = response_buffer_of(exchange);
    if (buffer)
        response_buffer_relay(buffer, upstream);
    else
        download(exchange, upstream, &piece);

    /* A new tunnel may have bytes from the client waiting. And if a write has just found the client
     * gone, what it sent last still belongs to the backend. */
    if (upstream->status == 101 && (first || exchange_client_state(exchange).is_broken))
        upload(exchange, upstream);
}

enum stage_result forward_end_turn(struct exchange *exchange, struct upstream_request *upstream)
{
    const struct response_buffer *buffer = response_buffer_of(exchange);
    if (buffer && !response_buffer_is_empty(buffer) && upstream->end_reason != NOT_ENDED)
        return STAGE_WAIT;

    struct channel_state client = exchange_client_state(exchange);
    if (client.peer_ended && upstream->end_reason == NOT_ENDED)
        upstream_request_on_half_close(upstream);
    if (upstream->end_reason != NOT_ENDED)
        return exchange_end(exchange, upstream->end_reason);
    if (!exchange_is_active(exchange))
        return STAGE_ENDED;

    bool is_held_up = buffer ? response_buffer_is_full(buffer) : client.is_congested;
    upstream_request_wait(upstream, !is_held_up && !client.peer_ended);
    exchange_await_body(exchange, upstream_request_body_timeout(upstream));
    return STAGE_WAIT;
}

void forward_finish(struct exchange *exchange UNUSED, void *upstream,
                    struct log_entry *entry UNUSED)
{
    upstream_request_finish(upstream);
}

static const void *compile(struct pipeline_builder *builder)
{
    return builder->route->cache ? NULL : builder_route_target(builder);
}

static enum stage_result run(struct exchange *exchange, const void *target, void **state)
{
    struct upstream_request *upstream = *state;
    if (!upstream) {
        upstream = *state = forward_create(exchange, (struct upstream_target *)target);
        if (!upstream)
            return exchange_end(exchange, REJECTED_RESOURCES);
        upstream_request_start(upstream);
    }

    struct piece first;
    if (upstream->status != 0)
        forward_relay(exchange, upstream, NULL);
    else if (forward_await_head(exchange, upstream, &first))
        forward_relay(exchange, upstream, &first);
    return forward_end_turn(exchange, upstream);
}

const struct stage_kind forward_handler = {
    .name = "forward",
    .compile = compile,
    .run = run,
    .finish = forward_finish,
};
