/* An exchange has one timer, which runs for whichever peer it is waiting on. */
#include "proxy/http/exchange/state.h"

/* A client that only half closed, as `nc` does, is still answered if the backend is this quick. */
#define BENEFIT_OF_THE_DOUBT (500 * MILLISECOND)

static enum wait current_wait(const struct exchange *exchange)
{
    struct channel_state client = channel_state(exchange->client);
    if (exchange_is_tunnel(exchange))
        return WAIT_TUNNEL;
    if (client.is_congested)
        return WAIT_CLIENT_READS;
    if (client.peer_ended)
        return WAIT_CLIENT_IS_THERE;
    if (!exchange->attempt.is_sent)
        return WAIT_NONE;
    if (channel_state(exchange_backend(exchange)).is_congested)
        return WAIT_BACKEND_READS;
    if (!exchange->request_is_read && !exchange->awaits_continue)
        return WAIT_CLIENT_SENDS;
    return exchange->status == 0 ? WAIT_RESPONSE : WAIT_BACKEND_SENDS;
}

static nanos allowance(const struct exchange *exchange)
{
    const struct route_timeouts *timeouts = &exchange->settings.timeouts;
    if (exchange->response_is_written && exchange->wait != WAIT_CLIENT_IS_THERE)
        return MIN(timeouts->body, exchange_is_tunnel(exchange) ? timeouts->tunnel : FOREVER);
    switch (exchange->wait) {
    case WAIT_CLIENT_SENDS: /* either side of a streaming call may rest */
        return exchange->is_grpc ? timeouts->stream : timeouts->body;
    case WAIT_CLIENT_READS:
        return timeouts->body;
    case WAIT_CLIENT_IS_THERE:
        return exchange->admission.step == ADMISSION_QUEUED ? 0 : BENEFIT_OF_THE_DOUBT;
    case WAIT_BACKEND_READS:
    case WAIT_RESPONSE:
    case WAIT_BACKEND_SENDS:
        return exchange->status == 0 ? timeouts->response : timeouts->stream;
    case WAIT_TUNNEL:
        return timeouts->tunnel;
    default:
        return FOREVER;
    }
}

static void set_timer(struct exchange *exchange, nanos delay)
{
    if (exchange->grpc.deadline != FOREVER)
        delay = MIN(delay, MAX(0, exchange->grpc.deadline - worker_now(exchange_worker(exchange))));
    timer_start(&exchange->timer, delay);
}

void wait_update(struct exchange *exchange)
{
    enum wait wait = current_wait(exchange);
    if (wait == exchange->wait && !exchange->has_progressed)
        return;
    exchange->wait = wait;
    exchange->has_progressed = false;
    set_timer(exchange, allowance(exchange));
}

/* A slow reader raises no event for a long time, yet has not stalled. */
static nanos time_since_anything_left(const struct exchange *exchange)
{
    switch (exchange->wait) {
    case WAIT_CLIENT_READS:
        return channel_time_stalled(exchange->client);
    case WAIT_BACKEND_READS:
    case WAIT_RESPONSE:
        return channel_time_stalled(exchange_backend(exchange));
    case WAIT_TUNNEL:
        return MIN(channel_time_stalled(exchange->client),
                   channel_time_stalled(exchange_backend(exchange)));
    default:
        return FOREVER;
    }
}

void wait_expire(struct exchange *exchange)
{
    nanos stalled = time_since_anything_left(exchange);
    if (worker_now(exchange_worker(exchange)) >= exchange->grpc.deadline)
        exchange_end(exchange, ABORTED_DEADLINE);
    else if (stalled < allowance(exchange))
        set_timer(exchange, allowance(exchange) - stalled);
    else if (exchange->response_is_written && !exchange_is_tunnel(exchange))
        exchange_end(exchange, COMPLETED_PROXIED);
    else if (exchange->wait == WAIT_CLIENT_IS_THERE)
        exchange_end(exchange, ABORTED_CLIENT_LEFT);
    else if (exchange->wait == WAIT_CLIENT_SENDS || exchange->wait == WAIT_CLIENT_READS)
        exchange_end(exchange, ABORTED_CLIENT_TIMEOUT);
    else if (exchange->wait == WAIT_TUNNEL)
        exchange_end(exchange, ABORTED_TUNNEL_IDLE);
    else if (exchange->status == 0)
        forward_fail(exchange, ABORTED_BACKEND_TIMEOUT);
    else
        forward_cut(exchange, ABORTED_BACKEND_TIMEOUT);
}
