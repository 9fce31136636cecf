#include "proxy/http/h1_session.h"

#include <stdlib.h>

#include "io/timer.h"
#include "proxy/http/exchange.h"
#include "proxy/http/h2_session.h"

/* How long to discard input before closing. Closing a socket with unread bytes sends a reset, which
 * could destroy the response before the client has read it. */
#define LINGER_TIMEOUT (30 * SECOND)

/* While the daemon drains, how long a client has to send its first request or to close. */
#define GRACE_PERIOD SECOND

/* A client that has taken none of its last response for this long may be evicted. The kernel goes
 * on sending the rest after the socket is closed. */
#define STALLED_READER (2 * SECOND)

enum h1_session_state {
    CLIENT_NEW,
    CLIENT_IDLE,
    CLIENT_IN_HEAD,
    CLIENT_IN_EXCHANGE,
    CLIENT_FLUSHING, /* the kernel has not yet taken all of the response */
    CLIENT_LINGERING,
};

struct h1_session {
    struct http_session session;
    struct h1_conn h1;
    struct timer timer;
    uint32_t waiting_since; /* in milliseconds, wrapping, so that the session stays small */
    enum h1_session_state state : 8;
    bool is_closing : 1;
    bool has_sent_request : 1;
    bool was_reused : 1;
    bool must_give_way : 1;     /* its next response is its last */
    bool was_found_reading : 1; /* eviction found that a response was still on its way */
};

static struct conn *conn_of(struct h1_session *client)
{
    return &client->h1.conn;
}

static struct exchange *exchange_of(const struct h1_session *client)
{
    return client->state == CLIENT_IN_EXCHANGE ? client->h1.channel.owner : NULL;
}

static bool is_terminating(const struct h1_session *client)
{
    return client->session.base.worker->is_terminating;
}

static void finish(struct h1_session *client, enum end_reason why)
{
    timer_stop(&client->timer);
    http_session_end(&client->session, why);
    /* A reset would destroy what the kernel has yet to send of an earlier response. */
    bool is_orderly = why == CLOSED_FINISHED || why == CLOSED_IDLE || why == CLOSED_EVICTED_IDLE ||
                      (why == CLOSED_EVICTED_HEAD && client->has_sent_request);
    h1_close(&client->h1, !is_orderly);
    free(client);
}

static uint32_t now_in_milliseconds(const struct h1_session *client)
{
    return (uint32_t)(worker_now(client->session.base.worker) / MILLISECOND);
}

static nanos time_waited(const struct h1_session *client)
{
    return (now_in_milliseconds(client) - client->waiting_since) * MILLISECOND;
}

/* The first byte of the first head does not restart the wait, or a client could double its time. */
static void enter(struct h1_session *client, enum h1_session_state state, nanos timeout)
{
    if (client->has_sent_request)
        client->waiting_since = now_in_milliseconds(client);
    session_set_waiting(&client->session.base, state != CLIENT_FLUSHING);
    client->state = state;
    timer_start(&client->timer, timeout);
}

static void discard_input(struct h1_session *client)
{
    ssize_t length = conn_discard(conn_of(client));
    if (length == CONN_BROKEN || (length == CONN_EOF && client->state == CLIENT_LINGERING))
        finish(client, CLOSED_FINISHED);
}

static void lingering_close(struct h1_session *client)
{
    const struct h1_conn *h1 = &client->h1;
    bool has_sent_all = h1->read_state == H1_DONE && h1->asked_to_close && h1->input.length == 0 &&
                        !h1->conn.readable;
    if (has_sent_all) {
        finish(client, CLOSED_FINISHED);
        return;
    }
    conn_shutdown(conn_of(client));
    enter(client, CLIENT_LINGERING, is_terminating(client) ? GRACE_PERIOD : LINGER_TIMEOUT);
    discard_input(client);
}

/* Waits for the next request. A pipelined request is read in a later turn of the loop, so that one
 * client cannot starve the others. */
static void await_next(struct h1_session *client)
{
    enter(client, CLIENT_IDLE,
          is_terminating(client) ? 0 : http_session_timeouts(&client->session)->idle);
    if (client->h1.input.length > 0 || conn_of(client)->readable)
        conn_yield(conn_of(client));
}

static void flush(struct h1_session *client)
{
    struct conn *conn = conn_of(client);
    if (conn->write_failed)
        finish(client, CLOSED_CLIENT_RESET);
    else if (!conn_is_congested(conn))
        (client->is_closing ? lingering_close : await_next)(client);
    else if (client->is_closing)
        discard_input(client); /* the client may not read until it has sent everything */
}

static void on_ready(void *owner);

static void on_exchange_end(void *owner, enum end_reason why)
{
    struct h1_session *client = owner;
    struct h1_conn *h1 = &client->h1;
    channel_attach(&h1->channel, on_ready, client);
    if (why == ABORTED_SHUTDOWN) {
        finish(client, CLOSED_SHUTDOWN);
    } else if (why == ABORTED_CLIENT_LEFT || h1_needs_reset(h1) ||
               (why == ABORTED_CLIENT_TIMEOUT && h1->write_state != H1_DONE)) {
        finish(client, why == ABORTED_CLIENT_LEFT ? CLOSED_CLIENT_RESET : CLOSED_ABORTED);
    } else {
        client->is_closing = !h1_next_exchange(h1);
        if (conn_is_congested(&h1->conn))
            enter(client, CLIENT_FLUSHING, http_session_timeouts(&client->session)->body);
        flush(client);
    }
}

static void serve(struct h1_session *client, const struct piece *first, enum end_reason fault)
{
    if (!http_session_follow_reload(&client->session) || client->must_give_way)
        client->h1.keeps_alive = false;
    struct exchange *exchange =
        exchange_create(&client->session, &client->h1.channel, on_exchange_end, client);
    if (!exchange) {
        finish(client, REJECTED_RESOURCES);
        return;
    }
    client->state = CLIENT_IN_EXCHANGE;
    client->was_reused = client->has_sent_request;
    client->has_sent_request = true;
    session_set_waiting(&client->session.base, false);
    exchange_start(exchange, first, fault);
}

/* Whether the client opened with the HTTP/2 preface in cleartext. Over TLS, only ALPN chooses the
 * version. */
static bool has_prior_knowledge(struct h1_session *client)
{
    return !client->has_sent_request && !conn_of(client)->tls &&
           slice_starts_with(read_buffer_bytes(&client->h1.input), HTTP2_PREFACE_START);
}

static void switch_to_h2(struct h1_session *client)
{
    struct http_session *session = &client->session;
    struct accepted_conn accepted = {.fd = conn_release(conn_of(client)),
                                     .peers = session->base.peers,
                                     .bind = session->bind,
                                     .generation = session->generation,
                                     .waited = time_waited(client),
                                     .has_client_slot = session->base.has_client_slot};
    timer_stop(&client->timer);
    h2_session_start(session->base.worker, &accepted, read_buffer_bytes(&client->h1.input));
    http_session_detach(session);
    h1_close(&client->h1, false);
    free(client);
}

static void read_request(struct h1_session *client)
{
    struct piece piece;
    enum channel_status status = h1_read(&client->h1.channel, &piece);
    if (status == CHANNEL_CLOSED)
        finish(client, conn_of(client)->broken ? CLOSED_CLIENT_RESET : CLOSED_FINISHED);
    else if (status == CHANNEL_MALFORMED && has_prior_knowledge(client))
        switch_to_h2(client);
    else if (status != CHANNEL_BLOCKED)
        serve(client, &piece, exchange_fault_for(status));
    else if (client->state != CLIENT_IN_HEAD && h1_has_partial_head(&client->h1))
        enter(client, CLIENT_IN_HEAD, http_session_timeouts(&client->session)->request_head);
}

static void on_ready(void *owner)
{
    struct h1_session *client = owner;
    if (client->state == CLIENT_LINGERING)
        discard_input(client);
    else if (client->state == CLIENT_FLUSHING)
        flush(client);
    else
        read_request(client);
}

static void on_flush_timeout(struct h1_session *client)
{
    nanos allowed = http_session_timeouts(&client->session)->body;
    nanos stalled = conn_time_stalled(conn_of(client));
    if (stalled < allowed)
        timer_start(&client->timer, allowed - stalled);
    else
        finish(client, CLOSED_ABORTED);
}

/* Closes an idle connection, unless a request has just reached the socket. Closing would reset that
 * request, so it is served. */
static void on_idle_timeout(struct h1_session *client)
{
    struct conn *conn = conn_of(client);
    char byte;
    conn->readable = true;
    if (!h1_has_partial_head(&client->h1) && conn_peek(conn, &byte, 1) <= 0) {
        finish(client, CLOSED_IDLE);
        return;
    }
    enter(client, CLIENT_IN_HEAD, http_session_timeouts(&client->session)->request_head);
    read_request(client);
}

/* The timer is left running during an exchange, because postponing it afterwards is cheaper than
 * stopping and restarting it. */
static void on_timer(struct timer *timer)
{
    struct h1_session *client = CONTAINER_OF(timer, struct h1_session, timer);
    switch (client->state) {
    case CLIENT_NEW:
    case CLIENT_IDLE:
        on_idle_timeout(client);
        break;
    case CLIENT_IN_HEAD:
        serve(client, &(struct piece){.data = SLICE("")}, REJECTED_HEAD_TIMEOUT);
        break;
    case CLIENT_IN_EXCHANGE:
        break;
    case CLIENT_FLUSHING:
        on_flush_timeout(client);
        break;
    case CLIENT_LINGERING:
        finish(client, CLOSED_FINISHED);
        break;
    }
}

static void review(struct session *session)
{
    struct h1_session *client = (struct h1_session *)session;
    bool may_go_on = http_session_follow_reload(&client->session);
    if (exchange_of(client)) {
        /* Keep-alive cannot be withdrawn once the response head has promised it, because the client
         * may already be sending its next request. */
        client->h1.keeps_alive &= may_go_on || client->h1.write_state != H1_HEAD;
        exchange_review(exchange_of(client));
    } else if (is_terminating(client) && client->state != CLIENT_IN_HEAD &&
               client->state != CLIENT_FLUSHING) {
        timer_start(&client->timer, client->state == CLIENT_IDLE ? 0 : GRACE_PERIOD);
    }
}

static void abort_session(struct session *session)
{
    struct h1_session *client = (struct h1_session *)session;
    if (exchange_of(client))
        exchange_abort(exchange_of(client), ABORTED_SHUTDOWN);
    else
        finish(client, CLOSED_SHUTDOWN);
}

static struct session_info get_info(const struct session *session)
{
    const struct h1_session *client = (const struct h1_session *)session;
    return (struct session_info){
        &client->h1.conn,
        .endpoint = exchange_of(client) ? exchange_endpoint(exchange_of(client)) : NULL};
}

static bool is_reading_response(const struct h1_session *client)
{
    const struct conn *conn = &client->h1.conn;
    return !conn_is_delivered(conn) && conn_time_stalled(conn) < STALLED_READER;
}

static struct session_wait get_wait(const struct session *session)
{
    const struct h1_session *client = (const struct h1_session *)session;
    enum waiting_for waiting_for = WAITING_FOR_NOTHING;
    if (client->was_found_reading && is_reading_response(client))
        return (struct session_wait){WAITING_FOR_NOTHING, 0};
    if (client->state == CLIENT_NEW || client->state == CLIENT_IN_HEAD)
        waiting_for = client->has_sent_request ? WAITING_FOR_LATER_HEAD : WAITING_FOR_FIRST_HEAD;
    else if (client->state == CLIENT_IDLE)
        waiting_for = client->was_reused ? WAITING_FOR_LATER_REQUEST : WAITING_FOR_SECOND_REQUEST;
    else if (client->state == CLIENT_LINGERING)
        waiting_for = WAITING_FOR_CLOSE;
    else if (client->state == CLIENT_IN_EXCHANGE && client->h1.write_state == H1_HEAD)
        waiting_for = WAITING_FOR_RESPONSE;
    return (struct session_wait){waiting_for, time_waited(client)};
}

/* Bytes that have arrived but are not yet read may complete a request, so they save the client. */
static bool evict(struct session *session)
{
    struct h1_session *client = (struct h1_session *)session;
    struct conn *conn = conn_of(client);
    bool is_lingering = client->state == CLIENT_LINGERING;
    client->was_found_reading = client->has_sent_request && is_reading_response(client);
    if (client->was_found_reading ||
        (!is_lingering && (conn->wants_turn || socket_unread(conn->fd) > 0)))
        return false;
    finish(client, is_lingering || client->state == CLIENT_IDLE ? CLOSED_EVICTED_IDLE
                                                                : CLOSED_EVICTED_HEAD);
    return true;
}

static void close_after_response(struct session *session)
{
    struct h1_session *client = (struct h1_session *)session;
    client->must_give_way = true;
    if (client->state == CLIENT_IN_EXCHANGE && client->h1.write_state == H1_HEAD)
        client->h1.keeps_alive = false;
}

static const struct session_kind h1_session_kind = {review,   abort_session, get_info,
                                                    get_wait, evict,         close_after_response};

void h1_session_start(struct worker_context *worker, const struct accepted_conn *accepted)
{
    struct h1_session *client = malloc(sizeof *client);
    if (!client) {
        accepted_conn_refuse(worker, accepted, REJECTED_RESOURCES);
        return;
    }
    client->is_closing = false;
    client->has_sent_request = false;
    client->was_reused = false;
    client->must_give_way = false;
    client->was_found_reading = false;
    http_session_begin(&client->session, &h1_session_kind, worker, accepted);
    client->waiting_since = now_in_milliseconds(client) - accepted->waited / MILLISECOND;
    h1_init(&client->h1, &worker->h1, true);
    channel_attach(&client->h1.channel, on_ready, client);
    timer_init(&client->timer, worker_loop(worker), on_timer);
    enter(client, CLIENT_NEW,
          is_terminating(client) ? GRACE_PERIOD
                                 : http_session_timeouts(&client->session)->request_head);
    if (!accepted_conn_open(accepted, worker, conn_of(client), h1_on_ready))
        finish(client, REJECTED_RESOURCES);
}
