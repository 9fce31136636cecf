#include "proxy/http/h2_session.h"

#include <stdlib.h>

#include "io/timer.h"
#include "proxy/http/exchange.h"

/* How long a client has to acknowledge the PING that follows the first GOAWAY, or to close after
 * the last GOAWAY. */
#define GRACE_PERIOD SECOND

/* How long a closing connection waits for a client that has stopped reading. Closing a socket with
 * unread bytes sends a reset, which could destroy responses before they are read. */
#define LINGER_TIMEOUT (30 * SECOND)

/* What the connection's timer is waiting for. */
enum h2_session_wait {
    WAIT_EXCHANGES, /* nothing: each exchange has its own timer */
    WAIT_HEAD,
    WAIT_READER,
    WAIT_REQUEST,
    WAIT_PING_ACK,
    WAIT_CLOSE,
};

struct h2_session {
    struct http_session session;
    struct h2_conn h2;
    struct timer timer;
    unsigned exchanges;
    enum h2_session_wait wait;
    enum end_reason end_reason;
    bool is_shutting_down;
    bool has_sent_request;
    bool was_reused;
    bool was_found_reading; /* eviction found that a response was still on its way */
    nanos waiting_since;    /* when the connection, or a head after the first, began */
};

static struct h2_session *client_of(const struct h2_conn *h2)
{
    return CONTAINER_OF(h2, struct h2_session, h2);
}

static void finish(struct h2_session *client, enum end_reason why)
{
    LIST_EACH (node, &client->h2.streams) {
        struct h2_stream *stream = CONTAINER_OF(node, struct h2_stream, link);
        if (stream->is_in_use)
            exchange_abort(stream->channel.owner,
                           why == CLOSED_SHUTDOWN ? ABORTED_SHUTDOWN : ABORTED_CLIENT_LEFT);
        else if (!stream->is_released)
            h2_stream_release(stream);
    }
    timer_stop(&client->timer);
    http_session_end(&client->session, why);
    h2_close(&client->h2, why != CLOSED_FINISHED && why != CLOSED_IDLE &&
                              why != CLOSED_EVICTED_IDLE && why != CLOSED_PROTOCOL_ERROR);
    free(client);
}

static void wait_for(struct h2_session *client, enum h2_session_wait wait, nanos timeout)
{
    if (client->wait != wait)
        timer_start(&client->timer, timeout);
    client->wait = wait;
}

static void discard_input(struct conn *conn)
{
    struct h2_session *client = CONTAINER_OF(conn, struct h2_session, h2.conn);
    ssize_t length = conn_discard(conn);
    if (length == CONN_BROKEN || (length == CONN_EOF && !conn_is_congested(conn)))
        finish(client, client->end_reason);
}

static void linger(struct h2_session *client)
{
    struct conn *conn = &client->h2.conn;
    if (client->h2.has_failed)
        client->end_reason = CLOSED_PROTOCOL_ERROR;
    else if (conn->broken)
        client->end_reason = CLOSED_CLIENT_RESET;
    wait_for(client, WAIT_CLOSE, GRACE_PERIOD);
    conn->on_ready = discard_input;
    conn_shutdown(conn);
    discard_input(conn);
}

static void begin_shutdown(struct h2_session *client)
{
    if (client->is_shutting_down || client->wait == WAIT_CLOSE)
        return;
    client->is_shutting_down = true;
    client->h2.has_ping_ack = false;
    h2_send_shutdown_notice(&client->h2);
    wait_for(client, WAIT_PING_ACK, GRACE_PERIOD);
}

static void send_final_goaway(struct h2_session *client)
{
    client->wait = WAIT_EXCHANGES;
    h2_send_goaway(&client->h2);
}

static void on_change(struct h2_conn *h2)
{
    struct h2_session *client = client_of(h2);
    const struct listener_timeouts *timeouts = http_session_timeouts(&client->session);
    if (h2_is_finished(h2)) {
        if (h2->held_streams == 0 && client->wait != WAIT_CLOSE)
            linger(client);
    } else if (client->wait == WAIT_PING_ACK) {
        if (h2->has_ping_ack)
            send_final_goaway(client);
    } else if (client->exchanges > 0) {
        client->wait = WAIT_EXCHANGES;
    } else if (h2->held_streams > 0 || !h2->has_settings) {
        if (client->wait != WAIT_HEAD && client->has_sent_request)
            client->waiting_since = h2_now(h2);
        wait_for(client, WAIT_HEAD, timeouts->request_head);
    } else if (h2->open_streams > h2->draining_streams || conn_is_congested(&h2->conn) ||
               client->is_shutting_down) {
        wait_for(client, WAIT_READER, timeouts->body);
    } else {
        wait_for(client, WAIT_REQUEST, timeouts->idle);
    }
}

static void on_slow_reader(struct h2_session *client)
{
    const struct conn *conn = &client->h2.conn;
    nanos allowed = http_session_timeouts(&client->session)->body;
    nanos stalled = conn_is_congested(conn)
                        ? conn_time_stalled(conn)
                        : worker_now(client->session.base.worker) - client->h2.progress_at;
    if (stalled < allowed)
        timer_start(&client->timer, allowed - stalled);
    else
        finish(client, CLOSED_ABORTED);
}

static void on_slow_close(struct h2_session *client)
{
    const struct conn *conn = &client->h2.conn;
    if (client->h2.has_failed || conn_is_delivered(conn) ||
        conn_time_stalled(conn) > LINGER_TIMEOUT)
        finish(client, client->end_reason);
    else
        timer_start(&client->timer, GRACE_PERIOD);
}

/* The timer is left running during exchanges, because postponing it afterwards is cheaper than
 * stopping and restarting it. */
static void on_timer(struct timer *timer)
{
    struct h2_session *client = CONTAINER_OF(timer, struct h2_session, timer);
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
        client->end_reason = CLOSED_IDLE;
        begin_shutdown(client);
        break;
    case WAIT_PING_ACK:
        send_final_goaway(client);
        break;
    case WAIT_CLOSE:
        on_slow_close(client);
        break;
    }
}

static void on_exchange_end(void *owner, enum end_reason why UNUSED)
{
    struct h2_stream *stream = owner;
    struct h2_session *client = client_of(stream->h2);
    session_set_waiting(&client->session.base, --client->exchanges == 0);
    h2_stream_release(stream);
}

/* Starts an exchange for a new stream. A stream that the client has already reset is dropped
 * without one. */
static void on_request(void *owner)
{
    struct h2_stream *stream = owner;
    struct h2_session *client = client_of(stream->h2);
    struct piece first;
    enum channel_status status = channel_read(&stream->channel, &first);
    if (status == CHANNEL_BLOCKED)
        return;
    if (!http_session_follow_reload(&client->session))
        begin_shutdown(client);
    struct exchange *exchange =
        stream->is_closed && status != CHANNEL_MALFORMED
            ? NULL
            : exchange_create(&client->session, &stream->channel, on_exchange_end, stream);
    if (!exchange) {
        h2_stream_release(stream);
        return;
    }
    stream->is_in_use = true;
    client->exchanges++;
    client->was_reused = client->has_sent_request;
    client->has_sent_request = true;
    session_set_waiting(&client->session.base, false);
    if (client->wait != WAIT_PING_ACK)
        client->wait = WAIT_EXCHANGES;
    exchange_start(exchange, &first, exchange_fault_for(status));
}

static void review(struct session *session)
{
    struct h2_session *client = (struct h2_session *)session;
    if (!http_session_follow_reload(&client->session))
        begin_shutdown(client);
    LIST_EACH (node, &client->h2.streams) {
        struct h2_stream *stream = CONTAINER_OF(node, struct h2_stream, link);
        if (stream->is_in_use)
            exchange_review(stream->channel.owner);
    }
}

static void abort_session(struct session *session)
{
    finish((struct h2_session *)session, CLOSED_SHUTDOWN);
}

static struct session_info get_info(const struct session *session)
{
    return (struct session_info){.conn = &((const struct h2_session *)session)->h2.conn};
}

/* A stream can outlast its exchange, while flow control holds back the end of its response. */
static bool has_request_in_flight(const struct h2_session *client)
{
    LIST_EACH (node, &client->h2.streams) {
        const struct h2_stream *stream = CONTAINER_OF(node, struct h2_stream, link);
        if (stream->has_received_head && !stream->is_draining && !stream->is_closed)
            return true;
    }
    return client->exchanges > 0;
}

/* A client sends WINDOW_UPDATE frames as it reads. A closed socket would answer them with a reset,
 * which would destroy the rest of the response. */
static bool is_reading_response(const struct h2_session *client)
{
    return client->has_sent_request && !conn_is_delivered(&client->h2.conn);
}

static struct session_wait get_wait(const struct session *session)
{
    const struct h2_session *client = (const struct h2_session *)session;
    enum waiting_for waiting_for =
        client->was_reused ? WAITING_FOR_LATER_REQUEST : WAITING_FOR_SECOND_REQUEST;
    if (has_request_in_flight(client) || (client->was_found_reading && is_reading_response(client)))
        waiting_for = WAITING_FOR_NOTHING;
    else if (client->wait == WAIT_CLOSE)
        waiting_for = WAITING_FOR_CLOSE;
    else if (!client->has_sent_request)
        waiting_for = WAITING_FOR_FIRST_HEAD;
    else if (client->h2.held_streams > 0)
        waiting_for = WAITING_FOR_LATER_HEAD;
    nanos since = client->has_sent_request ? MAX(client->waiting_since, client->h2.progress_at)
                                           : client->waiting_since;
    return (struct session_wait){waiting_for, h2_now(&client->h2) - since};
}

/* Frames that have arrived but are not yet handled may hold a request, so they save the client. An
 * idle client is sent a GOAWAY, which tells it that a request that crosses it can be repeated. */
static bool evict(struct session *session)
{
    struct h2_session *client = (struct h2_session *)session;
    const struct h2_conn *h2 = &client->h2;
    bool is_lingering = client->wait == WAIT_CLOSE;
    client->was_found_reading = is_reading_response(client);
    if (client->was_found_reading ||
        (!is_lingering && (list_is_linked(&h2->due_link) || socket_unread(h2->conn.fd) > 0)))
        return false;
    bool is_idle = is_lingering || (client->has_sent_request && h2->held_streams == 0);
    finish(client, is_idle ? CLOSED_EVICTED_IDLE : CLOSED_EVICTED_HEAD);
    return true;
}

static void close_after_response(struct session *session)
{
    begin_shutdown((struct h2_session *)session);
}

static const struct session_kind h2_session_kind = {review,   abort_session, get_info,
                                                    get_wait, evict,         close_after_response};

void h2_session_start(struct worker_context *worker, const struct accepted_conn *accepted,
                      struct slice early)
{
    struct h2_session *client = malloc(sizeof *client);
    if (!client) {
        accepted_conn_refuse(worker, accepted, REJECTED_RESOURCES);
        return;
    }
    *client = (struct h2_session){.end_reason = CLOSED_FINISHED,
                                  .waiting_since = worker_now(worker) - accepted->waited};
    http_session_begin(&client->session, &h2_session_kind, worker, accepted);
    timer_init(&client->timer, worker_loop(worker), on_timer);
    bool is_ready = h2_init(&client->h2, &worker->h2, on_change, on_request,
                            accepted->bind->frontend->config->max_streams);
    if (!accepted_conn_open(accepted, worker, &client->h2.conn, h2_on_ready) || !is_ready) {
        finish(client, REJECTED_RESOURCES);
        return;
    }
    if (early.length > 0)
        h2_receive(&client->h2, early);
    review(&client->session.base);
}
