/* An exchange has one timer. It runs while the exchange waits for its client, and for the deadline
 * of a gRPC call. */
#include "proxy/http/exchange/state.h"

/* A client that has only closed its sending side, as `nc` does, is still served for this long. */
#define HALF_CLOSE_TIMEOUT (500 * MILLISECOND)

static enum client_wait current_wait(const struct exchange *exchange)
{
    struct channel_state client = channel_state(exchange->client);
    if (exchange_is_tunnel(exchange))
        return CLIENT_WAIT_TUNNEL;
    if (client.is_congested)
        return CLIENT_WAIT_TO_WRITE;
    if (client.peer_ended && !exchange->is_paused)
        return CLIENT_WAIT_HALF_CLOSED;
    return exchange->body_timeout != 0 ? CLIENT_WAIT_FOR_BODY : CLIENT_WAIT_NONE;
}

static nanos current_timeout(const struct exchange *exchange)
{
    const struct pipeline *pipeline = exchange->pipeline;
    switch (exchange->wait) {
    case CLIENT_WAIT_FOR_BODY:
        return exchange->body_timeout;
    case CLIENT_WAIT_TO_WRITE:
        return pipeline->body_timeout;
    case CLIENT_WAIT_HALF_CLOSED:
        return HALF_CLOSE_TIMEOUT;
    case CLIENT_WAIT_TUNNEL:
        return MIN(pipeline->tunnel_timeout,
                   exchange->response_is_written ? pipeline->body_timeout : FOREVER);
    default:
        return FOREVER;
    }
}

static void set_timer(struct exchange *exchange, nanos delay)
{
    nanos deadline = exchange->message.grpc_deadline;
    if (deadline != FOREVER)
        delay = MIN(delay, MAX(0, deadline - exchange_now(exchange)));
    timer_start(&exchange->timer, delay);
}

void exchange_update_timer(struct exchange *exchange)
{
    enum client_wait wait = current_wait(exchange);
    if (wait == exchange->wait && !exchange->has_progressed)
        return;
    exchange->wait = wait;
    exchange->has_progressed = false;
    set_timer(exchange, current_timeout(exchange));
}

/* A peer that reads slowly raises no event for a long time, but is not stuck. So before timing it
 * out, ask the kernel when it last took anything. */
static nanos time_stalled(const struct exchange *exchange)
{
    if (exchange->wait == CLIENT_WAIT_TO_WRITE)
        return channel_time_stalled(exchange->client);
    if (exchange->wait == CLIENT_WAIT_TUNNEL)
        return MIN(channel_time_stalled(exchange->client),
                   upstream_request_time_stalled(exchange->upstream));
    return FOREVER;
}

void exchange_handle_timeout(struct exchange *exchange)
{
    nanos stalled = time_stalled(exchange);
    if (exchange_now(exchange) >= exchange->message.grpc_deadline)
        exchange_end(exchange, ABORTED_DEADLINE);
    else if (stalled < current_timeout(exchange))
        set_timer(exchange, current_timeout(exchange) - stalled);
    else if (exchange->wait == CLIENT_WAIT_TUNNEL)
        exchange_end(exchange, ABORTED_TUNNEL_IDLE);
    else if (exchange->response_is_written)
        exchange_end(exchange, COMPLETED_PROXIED);
    else if (exchange->wait == CLIENT_WAIT_HALF_CLOSED)
        exchange_end(exchange, ABORTED_CLIENT_LEFT);
    else
        exchange_end(exchange, ABORTED_CLIENT_TIMEOUT);
}
