#include "proxy/handshake/handshake.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/log.h"
#include "io/timer.h"
#include "io/tls/client_hello.h"
#include "limit/client_key.h"
#include "observe/end_reason.h"
#include "proxy/http/h1_session.h"
#include "proxy/http/h2_session.h"
#include "proxy/tcp/relay.h"

#define REFUSAL_LINGER_TIMEOUT (2 * SECOND)

/* A client that closes one connection and opens another may be accepted before its close has been
 * seen. So a connection over max_connections_per_client retries, at intervals that double from the
 * first of these to the last, which adds up to a quarter of a second. */
#define FIRST_SLOT_RETRY MILLISECOND
#define LAST_SLOT_RETRY (128 * MILLISECOND)

static const char plain_http_refusal[] =
    "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 81\r\n"
    "Connection: close\r\n\r\n"
    "400 Bad Request\nThis port speaks HTTPS, and the request was plain. Use https://.\n";

/* A connection that is not ready to be served yet. `conn.on_ready` points to the current step. */
struct handshake {
    struct session session;
    struct accepted_conn accepted;
    struct conn conn;
    struct timer timer;
    enum end_reason timeout_reason;
    enum client_slot slot;
    nanos slot_retry;
    nanos waiting_since; /* when the client connected, or was last sent a handshake message */
    size_t peeked;       /* bytes of a ClientHello that were seen and left in the socket */
    struct text header;
    struct server_name name;
};

static struct handshake *handshake_of(const struct conn *conn)
{
    return CONTAINER_OF(conn, struct handshake, conn);
}

static const struct listener_config *config_of(const struct handshake *handshake)
{
    return handshake->accepted.bind->frontend->config;
}

static void serve(struct worker_context *worker, const struct accepted_conn *accepted)
{
    if (accepted->bind->frontend->config->mode == MODE_TCP)
        relay_start(worker, accepted);
    else if (accepted->tls && slice_is(tls_protocol(accepted->tls), "h2"))
        h2_session_start(worker, accepted, slice_of(""));
    else
        h1_session_start(worker, accepted);
}

/* Frees the handshake. The connection is served if `why` is NOT_ENDED, and is otherwise reset. */
static void finish(struct handshake *handshake, enum end_reason why)
{
    struct worker_context *worker = handshake->session.worker;
    timer_stop(&handshake->timer);
    handshake->accepted.server_name = handshake->name.string;
    handshake->accepted.tls = tls_detach(&handshake->conn);
    handshake->accepted.fd = conn_release(&handshake->conn);
    handshake->accepted.waited =
        handshake->accepted.tls ? 0 : worker_now(worker) - handshake->waiting_since;
    if (handshake->slot == CLIENT_SLOT_AWAITED)
        client_counts_release(&handshake->session.listener->client_counts,
                              client_key_of(&handshake->accepted.peers.client), handshake->slot);
    session_detach(&handshake->session);
    if (why == NOT_ENDED)
        serve(worker, &handshake->accepted);
    else
        accepted_conn_refuse(worker, &handshake->accepted, why);
    refcount_release(&handshake->accepted.generation->refs);
    text_free(&handshake->header);
    free(handshake);
}

static void succeed(struct handshake *handshake)
{
    finish(handshake, NOT_ENDED);
}

static void enter_step(struct handshake *handshake, void (*step)(struct conn *), nanos timeout,
                       enum end_reason timeout_reason)
{
    handshake->conn.on_ready = step;
    handshake->timeout_reason = timeout_reason;
    timer_start(&handshake->timer, timeout);
    if (handshake->conn.readable)
        conn_yield(&handshake->conn);
}

/* Waits for a refused client to close. A reset could destroy the TLS alert or the error page before
 * the client has read it. */
static void await_close(struct conn *conn)
{
    ssize_t length = conn_discard(conn);
    if (length == CONN_EOF || length == CONN_BROKEN)
        finish(handshake_of(conn), REJECTED_HANDSHAKE);
}

static void await_close_after_challenge(struct conn *conn)
{
    ssize_t length = conn_discard(conn);
    if (length == CONN_EOF || length == CONN_BROKEN)
        finish(handshake_of(conn), CLOSED_FINISHED);
}

/* The handshake itself is the answer to TLS-ALPN-01. */
static void end_challenge(struct handshake *handshake)
{
    conn_write_last(&handshake->conn, slice_of(""));
    enter_step(handshake, await_close_after_challenge, REFUSAL_LINGER_TIMEOUT, CLOSED_FINISHED);
}

static void warn_of_missing_certificate(const struct handshake *handshake)
{
    static _Atomic nanos quiet_until;
    struct server_name name = server_name_of(tls_server_name(handshake->conn.tls));
    if (warning_is_due(&quiet_until, worker_now(handshake->session.worker)))
        log_warning("listener %s: refused a handshake for %s, since %s; 'evenkeel certificates' "
                    "says why",
                    handshake->session.listener->record.name,
                    name.string[0] ? name.string : "no name", tls_failure(handshake->conn.tls));
}

static void refuse_handshake(struct handshake *handshake)
{
    struct conn *conn = &handshake->conn;
    int first_byte = tls_first_byte(conn->tls);
    /* A client that sent nothing is not a failure. It may be another balancer's health check. */
    if (first_byte < 0) {
        finish(handshake, CLOSED_FINISHED);
        return;
    }
    log_line(LOG_DEBUG, "listener %s: the handshake with %s failed: %s",
             handshake->session.listener->record.name,
             ip_format(&handshake->accepted.peers.client).string, tls_failure(conn->tls));
    if (tls_lacks_certificate(conn->tls))
        warn_of_missing_certificate(handshake);
    tls_free(tls_detach(conn));
    bool is_plain_http = config_of(handshake)->mode == MODE_HTTP && isupper(first_byte);
    conn_write_last(conn, slice_of(is_plain_http ? plain_http_refusal : ""));
    enter_step(handshake, await_close, REFUSAL_LINGER_TIMEOUT, REJECTED_HANDSHAKE);
}

static void continue_tls(struct conn *conn)
{
    struct handshake *handshake = handshake_of(conn);
    unsigned flights = tls_flights_sent(conn->tls);
    enum tls_progress progress = tls_handshake(conn);
    if (tls_flights_sent(conn->tls) != flights)
        handshake->waiting_since = clock_now(); /* the loop's time is from before the signature */
    if (progress == TLS_FAILED) {
        refuse_handshake(handshake);
    } else if (progress == TLS_DONE && tls_is_challenge(conn->tls)) {
        end_challenge(handshake);
    } else if (progress == TLS_DONE && !conn_is_congested(conn)) {
        session_count(&handshake->session,
                      tls_is_resumed(conn->tls) ? HANDSHAKES_RESUMED : HANDSHAKES_FULL, 1);
        handshake->name = server_name_of(tls_server_name(conn->tls));
        succeed(handshake);
    }
}

/* Peeks at the ClientHello, which stays in the socket for the backend. A client that does not speak
 * TLS is served with no server name. */
static void read_hello(struct conn *conn)
{
    struct handshake *handshake = handshake_of(conn);
    char *scratch = conn->context->scratch;
    ssize_t length = conn_peek(conn, scratch, HELLO_MAX_LENGTH);
    if (length > 0)
        handshake->peeked = length;
    if (length == CONN_EOF || length == CONN_BROKEN)
        finish(handshake, length == CONN_EOF ? CLOSED_FINISHED : CLOSED_CLIENT_RESET);
    else if (length > 0 && (client_hello_parse((struct slice){scratch, length}, &handshake->name) !=
                                HELLO_INCOMPLETE ||
                            conn->peer_ended || conn->broken))
        succeed(handshake);
}

/* The hash is keyed, so that no client can choose an address that shares another's queue. */
static uint64_t client_hash(const struct handshake *handshake)
{
    return hash_pair(client_key_of(&handshake->accepted.peers.client),
                     handshake->session.worker->hash_secret);
}

static void begin_tls_step(struct handshake *handshake)
{
    const struct listener_config *config = config_of(handshake);
    struct conn *conn = &handshake->conn;
    if (config->tls.server)
        tls_attach(conn, tls_accept(config->tls.server, client_hash(handshake)));
    if (config->mode == MODE_TCP &&
        !access_allows(&config->access, &handshake->accepted.peers.client))
        finish(handshake, REJECTED_DENIED);
    else if (config->tls.server && !conn->tls)
        finish(handshake, REJECTED_RESOURCES);
    else if (conn->tls || config->reads_server_name)
        enter_step(handshake, conn->tls ? continue_tls : read_hello, config->timeouts.handshake,
                   REJECTED_HANDSHAKE_TIMEOUT);
    else
        succeed(handshake);
}

static void warn_of_client(const struct handshake *handshake)
{
    struct listener *listener = handshake->session.listener;
    if (warning_is_due(&listener->per_client_quiet_until, worker_now(handshake->session.worker)))
        log_warning("listener %s: refused %s, which is at max_connections_per_client; the stats "
                    "count the rest",
                    listener->record.name, ip_format(&handshake->accepted.peers.client).string);
}

/* Counts the connection against its client's limit, and returns whether it may go on. `*slot` says
 * whether it may try again. A trusted proxy is counted too, in case a reload ends the trust. */
static bool take_client_slot(struct accepted_conn *accepted, enum client_slot *slot)
{
    const struct frontend *frontend = accepted->bind->frontend;
    const struct ip *client = &accepted->peers.client;
    unsigned max = frontend->listener->max_per_client;
    if ((max == 0 && *slot == CLIENT_SLOT_NONE) || !ip_is_known(client))
        return true;
    if (max == 0 || networks_contain(&frontend->config->trusted_proxies, client))
        max = UINT_MAX;
    /* If memory has run out, the connection goes uncounted. */
    if (!client_counts_acquire(&frontend->listener->client_counts, client_key_of(client), max,
                               slot))
        return true;
    accepted->has_client_slot = *slot == CLIENT_SLOT_HELD;
    return accepted->has_client_slot;
}

static void await_client_slot(struct conn *conn UNUSED)
{
}

static void begin_client_step(struct handshake *handshake)
{
    if (take_client_slot(&handshake->accepted, &handshake->slot)) {
        begin_tls_step(handshake);
    } else if (handshake->slot == CLIENT_SLOT_AWAITED && handshake->slot_retry < LAST_SLOT_RETRY) {
        handshake->slot_retry = MAX(FIRST_SLOT_RETRY, handshake->slot_retry * 2);
        enter_step(handshake, await_client_slot, handshake->slot_retry, NOT_ENDED);
    } else {
        warn_of_client(handshake);
        finish(handshake, REJECTED_CLIENT_CONNECTIONS);
    }
}

/* Peeks first and then reads only the PROXY header, so that what follows stays in the socket. */
static enum proxy_parse_status consume_proxy_header(struct handshake *handshake)
{
    struct conn *conn = &handshake->conn;
    char *scratch = conn->context->scratch;
    ssize_t length = conn_peek(conn, scratch, PROXY_MAX_HEADER);
    if (length <= 0)
        return length == CONN_BLOCKED ? PROXY_INCOMPLETE : PROXY_MALFORMED;
    text_add(&handshake->header, (struct slice){scratch, length});
    if (handshake->header.failed)
        return PROXY_MALFORMED;
    struct slice rest = text_slice(&handshake->header);
    enum proxy_parse_status status = proxy_header_parse(&rest, &handshake->accepted.peers);
    length -= status == PROXY_COMPLETE ? (ssize_t)rest.length : 0;
    return conn_read(conn, scratch, length) == length ? status : PROXY_MALFORMED;
}

static void read_proxy_header(struct conn *conn)
{
    struct handshake *handshake = handshake_of(conn);
    enum proxy_parse_status status = consume_proxy_header(handshake);
    handshake->session.peers = handshake->accepted.peers;
    if (status == PROXY_COMPLETE)
        begin_client_step(handshake);
    else if (status == PROXY_MALFORMED)
        finish(handshake, REJECTED_PROXY_HEADER);
    else if (conn->readable)
        conn_yield(conn);
}

static void on_timeout(struct timer *timer)
{
    struct handshake *handshake = CONTAINER_OF(timer, struct handshake, timer);
    if (handshake->conn.on_ready == await_client_slot)
        begin_client_step(handshake);
    else
        finish(handshake, handshake->timeout_reason);
}

/* Before these two steps the client is not known yet, or its limit has still to be applied. */
static void review(struct session *session)
{
    struct handshake *handshake = (struct handshake *)session;
    if (handshake->accepted.has_client_slot ||
        (handshake->conn.on_ready != continue_tls && handshake->conn.on_ready != read_hello))
        return;
    session_count_for_client(session);
    handshake->accepted.has_client_slot = session->has_client_slot;
}

static void abort_session(struct session *session)
{
    finish((struct handshake *)session, CLOSED_SHUTDOWN);
}

static struct session_info get_info(const struct session *session)
{
    return (struct session_info){.conn = &((const struct handshake *)session)->conn};
}

static struct session_wait get_wait(const struct session *session)
{
    const struct handshake *handshake = (const struct handshake *)session;
    const struct conn *conn = &handshake->conn;
    enum waiting_for waiting_for = WAITING_FOR_HANDSHAKE;
    if (conn->on_ready == await_client_slot)
        waiting_for = WAITING_FOR_NOTHING;
    else if (conn->on_ready == await_close || conn->on_ready == await_close_after_challenge)
        waiting_for = WAITING_FOR_CLOSE;
    else if (conn->tls && tls_is_queued(conn->tls))
        waiting_for = WAITING_FOR_CPU;
    return (struct session_wait){waiting_for,
                                 worker_now(session->worker) - handshake->waiting_since};
}

/* Bytes that have not been looked at may complete the handshake, so they save the client. */
static bool evict(struct session *session)
{
    struct handshake *handshake = (struct handshake *)session;
    if (get_wait(session).waiting_for == WAITING_FOR_HANDSHAKE &&
        socket_unread(handshake->conn.fd) > handshake->peeked)
        return false;
    finish(handshake,
           handshake->conn.on_ready == await_close ? REJECTED_HANDSHAKE : CLOSED_EVICTED_HANDSHAKE);
    return true;
}

static const struct session_kind handshake_kind = {review,   abort_session, get_info,
                                                   get_wait, evict,         NULL};

static void create_handshake(struct worker_context *worker, const struct accepted_conn *accepted)
{
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake) {
        accepted_conn_refuse(worker, accepted, REJECTED_RESOURCES);
        return;
    }
    session_begin(&handshake->session, &handshake_kind, worker, accepted);
    session_set_waiting(&handshake->session, true);
    handshake->accepted = *accepted;
    handshake->waiting_since = worker_now(worker) - accepted->waited;
    refcount_retain(&accepted->generation->refs);
    timer_init(&handshake->timer, worker_loop(worker), on_timeout);
    const struct listener_config *config = config_of(handshake);
    if (!conn_open(&handshake->conn, &worker->conns, accepted->fd, read_proxy_header))
        finish(handshake, REJECTED_RESOURCES);
    else if (config->accept_proxy_protocol)
        enter_step(handshake, read_proxy_header, config->timeouts.request_head,
                   REJECTED_PROXY_HEADER);
    else
        begin_client_step(handshake);
}

/* Any peer of a Unix socket may send a PROXY header, since the socket file's mode controls
 * access. */
static bool may_send_header(const struct listener_config *config, const struct ip *peer)
{
    const network_set *senders = &config->proxy_senders.networks;
    return senders->count == 0 || !ip_is_known(peer) || networks_contain(senders, peer);
}

static void refuse_sender(struct worker_context *worker, const struct accepted_conn *accepted)
{
    const struct frontend *frontend = accepted->bind->frontend;
    if (warning_is_due(&frontend->listener->quiet_until, worker_now(worker)))
        log_warning("listener %s: refused %s, which may not send a PROXY header since it is not in "
                    "%s; the stats count the rest",
                    frontend->config->section.name, ip_format(&accepted->peers.client).string,
                    frontend->config->proxy_senders.are_trusted_proxies ? "trusted_proxies"
                                                                        : "accept_proxy_protocol");
    accepted_conn_refuse(worker, accepted, REJECTED_PROXY_HEADER);
}

/* Serves a connection that needs no handshake, unless it must wait for a slot of its client's. */
static void serve_if_within_limit(struct worker_context *worker,
                                  const struct accepted_conn *accepted)
{
    struct accepted_conn counted = *accepted;
    enum client_slot slot = CLIENT_SLOT_NONE;
    if (take_client_slot(&counted, &slot)) {
        serve(worker, &counted);
        return;
    }
    client_counts_release(&accepted->bind->frontend->listener->client_counts,
                          client_key_of(&accepted->peers.client), slot);
    create_handshake(worker, accepted);
}

void handshake_start(struct worker_context *worker, const struct accepted_conn *accepted)
{
    const struct listener_config *config = accepted->bind->frontend->config;
    atomic_fetch_add_explicit(&worker->served, 1, memory_order_relaxed);
    if (config->accept_proxy_protocol && !may_send_header(config, &accepted->peers.client))
        refuse_sender(worker, accepted);
    else if (config->accept_proxy_protocol || config->tls.server || config->reads_server_name)
        create_handshake(worker, accepted);
    else
        serve_if_within_limit(worker, accepted);
}
