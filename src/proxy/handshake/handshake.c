#include "proxy/handshake/handshake.h"

#include <ctype.h>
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
#define WARNING_INTERVAL (10 * SECOND)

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
    tls_free(tls_detach(conn));
    bool is_plain_http = config_of(handshake)->mode == MODE_HTTP && isupper(first_byte);
    conn_write_last(conn, slice_of(is_plain_http ? plain_http_refusal : ""));
    enter_step(handshake, await_close, REFUSAL_LINGER_TIMEOUT, REJECTED_HANDSHAKE);
}

static void continue_tls(struct conn *conn)
{
    struct handshake *handshake = handshake_of(conn);
    enum tls_progress progress = tls_handshake(conn);
    if (progress == TLS_FAILED) {
        refuse_handshake(handshake);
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
    if (status == PROXY_COMPLETE)
        begin_tls_step(handshake);
    else if (status == PROXY_MALFORMED)
        finish(handshake, REJECTED_PROXY_HEADER);
    else if (conn->readable)
        conn_yield(conn);
}

static void on_timeout(struct timer *timer)
{
    struct handshake *handshake = CONTAINER_OF(timer, struct handshake, timer);
    finish(handshake, handshake->timeout_reason);
}

static void review(struct session *session UNUSED)
{
}

static void abort_session(struct session *session)
{
    finish((struct handshake *)session, CLOSED_SHUTDOWN);
}

static struct session_info get_info(const struct session *session)
{
    return (struct session_info){.conn = &((const struct handshake *)session)->conn};
}

static const struct session_kind handshake_kind = {review, abort_session, get_info};

static void create_handshake(struct worker_context *worker, const struct accepted_conn *accepted)
{
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake) {
        accepted_conn_refuse(worker, accepted, REJECTED_RESOURCES);
        return;
    }
    session_begin(&handshake->session, &handshake_kind, worker, accepted);
    handshake->accepted = *accepted;
    refcount_retain(&accepted->generation->refs);
    timer_init(&handshake->timer, worker_loop(worker), on_timeout);
    const struct listener_config *config = config_of(handshake);
    if (!conn_open(&handshake->conn, &worker->conns, accepted->fd, read_proxy_header))
        finish(handshake, REJECTED_RESOURCES);
    else if (config->accept_proxy_protocol)
        enter_step(handshake, read_proxy_header, config->timeouts.request_head,
                   REJECTED_PROXY_HEADER);
    else
        begin_tls_step(handshake);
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
    nanos now = worker_now(worker);
    nanos quiet_until = frontend->listener->quiet_until;
    if (now >= quiet_until && atomic_compare_exchange_strong(&frontend->listener->quiet_until,
                                                             &quiet_until, now + WARNING_INTERVAL))
        log_warning("listener %s: refused %s, which may not send a PROXY header since it is not in "
                    "%s; the stats count the rest",
                    frontend->config->section.name, ip_format(&accepted->peers.client).string,
                    frontend->config->proxy_senders.are_trusted_proxies ? "trusted_proxies"
                                                                        : "accept_proxy_protocol");
    accepted_conn_refuse(worker, accepted, REJECTED_PROXY_HEADER);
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
        serve(worker, accepted);
}
