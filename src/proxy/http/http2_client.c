#include "proxy/http/http2_client.h"

#include <stdlib.h>

#include "io/timer.h"
#include "proxy/http/exchange.h"

/* For a client to answer the warning that the connection will end, or to close once it has. */
#define LAST_CHANCE SECOND

/* Closing on unread bytes sends a reset, which could destroy answers before they are read. */
#define LONGEST_STALL_WHILE_CLOSING (30 * SECOND)

/* Whom the connection's timer is running for. */
enum client_wait {
    WAIT_EXCHANGES, /* which have timers of their own */
    WAIT_HEAD,
    WAIT_READER,
    WAIT_REQUEST,
    WAIT_PONG,
    WAIT_CLOSE,
};

struct client {
    struct visitor visitor;
    struct http2 http2;
    struct timer timer;
    unsigned exchanges;
    enum client_wait wait;
    enum listener_counter ending;
    bool is_leaving;
};

static struct client *client_of(const struct http2 *http2)
{
    return CONTAINER_OF(http2, struct client, http2);
}

static void finish(struct client *client, enum listener_counter why)
{
    LIST_EACH (node, &client->http2.lanes) {
        struct lane *lane = CONTAINER_OF(node, struct lane, link);
        if (lane->is_in_use)
            exchange_abort(lane->channel.owner,
                           why == CLOSED_SHUTDOWN ? ABORTED_SHUTDOWN : ABORTED_CLIENT_LEFT);
        else if (!lane->is_released)
            lane_release(lane);
    }
    timer_stop(&client->timer);
    visitor_end(&client->visitor, why);
    http2_close(&client->http2,
                why != CLOSED_FINISHED && why != CLOSED_IDLE && why != CLOSED_PROTOCOL_ERROR);
    free(client);
}

static void wait_for(struct client *client, enum client_wait wait, nanos timeout)
{
    if (client->wait != wait)
        timer_start(&client->timer, timeout);
    client->wait = wait;
}

static void discard_input(struct stream *stream)
{
    struct client *client = CONTAINER_OF(stream, struct client, http2.stream);
    ssize_t length = stream_discard(stream);
    if (length == STREAM_BROKEN || (length == STREAM_ENDED && !stream_is_congested(stream)))
        finish(client, client->ending);
}

static void linger(struct client *client)
{
    struct stream *stream = &client->http2.stream;
    if (client->http2.has_failed)
        client->ending = CLOSED_PROTOCOL_ERROR;
    else if (stream->broken)
        client->ending = CLOSED_CLIENT_RESET;
    wait_for(client, WAIT_CLOSE, LAST_CHANCE);
    stream->on_ready = discard_input;
    stream_end(stream);
    discard_input(stream);
}

static void warn_of_end(struct client *client)
{
    if (client->is_leaving || client->wait == WAIT_CLOSE)
        return;
    client->is_leaving = true;
    client->http2.has_pong = false;
    http2_warn_of_end(&client->http2);
    wait_for(client, WAIT_PONG, LAST_CHANCE);
}

static void go_away(struct client *client)
{
    client->wait = WAIT_EXCHANGES;
    http2_go_away(&client->http2);
}

static void on_change(struct http2 *http2)
{
    struct client *client = client_of(http2);
    const struct listener_timeouts *timeouts = visitor_timeouts(&client->visitor);
    if (http2_is_over(http2)) {
        if (http2->held_lanes == 0 && client->wait != WAIT_CLOSE)
            linger(client);
    } else if (client->wait == WAIT_PONG) {
        if (http2->has_pong)
            go_away(client);
    } else if (client->exchanges > 0) {
        client->wait = WAIT_EXCHANGES;
    } else if (http2->held_lanes > 0 || !http2->has_settings) {
        wait_for(client, WAIT_HEAD, timeouts->request_head);
    } else if (http2->open_lanes > http2->draining_lanes || stream_is_congested(&http2->stream) ||
               client->is_leaving) {
        wait_for(client, WAIT_READER, timeouts->body);
    } else {
        wait_for(client, WAIT_REQUEST, timeouts->idle);
    }
}

static void on_slow_reader(struct client *client)
{
    const struct stream *stream = &client->http2.stream;
    nanos allowed = visitor_timeouts(&client->visitor)->body;
    nanos stalled = stream_is_congested(stream)
                        ? stream_time_stalled(stream)
                        : proxy_now(client->visitor.session.proxy) - client->http2.moved_at;
    if (stalled < allowed)
        timer_start(&client->timer, allowed - stalled);
    else
        finish(client, CLOSED_ABORTED);
}

static void on_slow_close(struct client *client)
{
    const struct stream *stream = &client->http2.stream;
    if (client->http2.has_failed || stream_is_delivered(stream) ||
        stream_time_stalled(stream) > LONGEST_STALL_WHILE_CLOSING)
        finish(client, client->ending);
    else
        timer_start(&client->timer, LAST_CHANCE);
}

/* The timer is left running during exchanges, since putting it off again costs less. */
static void on_timer(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, timer);
    switch (client->wait) {
    case WAIT_EXCHANGES:
        break;
    case WAIT_HEAD:
        finish(client, REJECTED_HEAD_TIMEOUT);
        break;
    case WAIT_READER:
        on_slow_reader(client);
        break;
    case WAIT_REQUEST:
        client->ending = CLOSED_IDLE;
        warn_of_end(client);
        break;
    case WAIT_PONG:
        go_away(client);
        break;
    case WAIT_CLOSE:
        on_slow_close(client);
        break;
    }
}

static void on_exchange_end(void *owner, enum listener_counter why UNUSED)
{
    struct lane *lane = owner;
    client_of(lane->http2)->exchanges--;
    lane_release(lane);
}

/* One that the client has reset by now is dropped unseen. */
static void on_request(void *owner)
{
    struct lane *lane = owner;
    struct client *client = client_of(lane->http2);
    struct piece first;
    enum channel_status status = channel_read(&lane->channel, &first);
    if (status == CHANNEL_BLOCKED)
        return;
    if (!visitor_follow(&client->visitor))
        warn_of_end(client);
    struct exchange *exchange =
        lane->is_closed && status != CHANNEL_MALFORMED
            ? NULL
            : exchange_create(&client->visitor, &lane->channel, on_exchange_end, lane);
    if (!exchange) {
        lane_release(lane);
        return;
    }
    lane->is_in_use = true;
    client->exchanges++;
    if (client->wait != WAIT_PONG)
        client->wait = WAIT_EXCHANGES;
    exchange_start(exchange, &first, exchange_fault_for(status));
}

static void review(struct session *session)
{
    struct client *client = (struct client *)session;
    if (!visitor_follow(&client->visitor))
        warn_of_end(client);
    LIST_EACH (node, &client->http2.lanes) {
        struct lane *lane = CONTAINER_OF(node, struct lane, link);
        if (lane->is_in_use)
            exchange_review(lane->channel.owner);
    }
}

static void cut(struct session *session)
{
    finish((struct client *)session, CLOSED_SHUTDOWN);
}

static struct session_facts facts(const struct session *session)
{
    return (struct session_facts){.stream = &((const struct client *)session)->http2.stream};
}

static const struct session_kind client_kind = {review, cut, facts};

void http2_client_start(struct proxy *proxy, const struct arrival *arrival, struct slice early)
{
    struct client *client = malloc(sizeof *client);
    if (!client) {
        proxy_turn_away(proxy, arrival, REJECTED_RESOURCES);
        return;
    }
    *client = (struct client){.ending = CLOSED_FINISHED};
    visitor_begin(&client->visitor, &client_kind, proxy, arrival);
    timer_init(&client->timer, proxy_loop(proxy), on_timer);
    bool is_ready = http2_init(&client->http2, &proxy->http2_room, on_change, on_request,
                               arrival->door->frontend->config->max_streams);
    if (!arrival_open(arrival, proxy, &client->http2.stream, http2_on_ready) || !is_ready) {
        finish(client, REJECTED_RESOURCES);
        return;
    }
    if (early.length > 0)
        http2_take(&client->http2, early);
    review(&client->visitor.session);
}
