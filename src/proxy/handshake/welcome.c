#include "proxy/handshake/welcome.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/log.h"
#include "io/timer.h"
#include "io/tls/client_hello.h"
#include "proxy/ending.h"
#include "proxy/http/h1_session.h"
#include "proxy/http/h2_session.h"
#include "proxy/tcp/relay.h"

#define TIME_TO_READ_A_REFUSAL (2 * SECOND)
#define TIME_BETWEEN_WARNINGS (10 * SECOND)

static const char plain_http_refusal[] =
    "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 81\r\n"
    "Connection: close\r\n\r\n"
    "400 Bad Request\nThis port speaks HTTPS, and the request was plain. Use https://.\n";

/* A connection that cannot be served yet. Each step is the stream's `on_ready` in turn. */
struct newcomer {
    struct session session;
    struct accepted_conn accepted;
    struct conn conn;
    struct timer timer;
    enum listener_counter if_late;
    struct text header;
    struct server_name name;
};

static struct newcomer *newcomer_of(const struct conn *conn)
{
    return CONTAINER_OF(conn, struct newcomer, conn);
}

static const struct listener_config *config_of(const struct newcomer *newcomer)
{
    return newcomer->accepted.bind->frontend->config;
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

/* With NO_ENDING it goes on to be served. */
static void let_go(struct newcomer *newcomer, enum listener_counter why)
{
    struct worker_context *worker = newcomer->session.worker;
    timer_stop(&newcomer->timer);
    newcomer->accepted.server_name = newcomer->name.string;
    newcomer->accepted.tls = tls_detach(&newcomer->conn);
    newcomer->accepted.fd = conn_release(&newcomer->conn);
    session_detach(&newcomer->session);
    if (why == NO_ENDING)
        serve(worker, &newcomer->accepted);
    else
        accepted_conn_refuse(worker, &newcomer->accepted, why);
    refcount_release(&newcomer->accepted.generation->refs);
    text_free(&newcomer->header);
    free(newcomer);
}

static void let_in(struct newcomer *newcomer)
{
    let_go(newcomer, NO_ENDING);
}

static void take_step(struct newcomer *newcomer, void (*step)(struct conn *), nanos timeout,
                      enum listener_counter if_late)
{
    newcomer->conn.on_ready = step;
    newcomer->if_late = if_late;
    timer_start(&newcomer->timer, timeout);
    if (newcomer->conn.readable)
        conn_yield(&newcomer->conn);
}

/* A reset could destroy the alert, or the page, that says what was wrong. */
static void await_close(struct conn *conn)
{
    ssize_t length = conn_discard(conn);
    if (length == CONN_EOF || length == CONN_BROKEN)
        let_go(newcomer_of(conn), REJECTED_HANDSHAKE);
}

static void refuse_handshake(struct newcomer *newcomer)
{
    struct conn *conn = &newcomer->conn;
    int first_byte = tls_first_byte(conn->tls);
    if (first_byte < 0) { /* such as another balancer's check */
        let_go(newcomer, CLOSED_FINISHED);
        return;
    }
    log_line(LOG_DEBUG, "listener %s: the handshake with %s failed: %s",
             newcomer->session.listener->record.name,
             ip_format(&newcomer->accepted.peers.client).string, tls_failure(conn->tls));
    tls_free(tls_detach(conn));
    bool is_plain_http = config_of(newcomer)->mode == MODE_HTTP && isupper(first_byte);
    conn_write_last(conn, slice_of(is_plain_http ? plain_http_refusal : ""));
    take_step(newcomer, await_close, TIME_TO_READ_A_REFUSAL, REJECTED_HANDSHAKE);
}

static void shake_hands(struct conn *conn)
{
    struct newcomer *newcomer = newcomer_of(conn);
    enum tls_progress progress = tls_handshake(conn);
    if (progress == TLS_FAILED) {
        refuse_handshake(newcomer);
    } else if (progress == TLS_DONE && !conn_is_congested(conn)) {
        session_count(&newcomer->session,
                      tls_is_resumed(conn->tls) ? HANDSHAKES_RESUMED : HANDSHAKES_FULL, 1);
        newcomer->name = server_name_of(tls_server_name(conn->tls));
        let_in(newcomer);
    }
}

/* The hello stays in the socket, for the backend. What is not TLS is served without a name. */
static void read_hello(struct conn *conn)
{
    struct newcomer *newcomer = newcomer_of(conn);
    char *scratch = conn->context->scratch;
    ssize_t length = conn_peek(conn, scratch, HELLO_MAX_LENGTH);
    if (length == CONN_EOF || length == CONN_BROKEN)
        let_go(newcomer, length == CONN_EOF ? CLOSED_FINISHED : CLOSED_CLIENT_RESET);
    else if (length > 0 && (client_hello_parse((struct slice){scratch, length}, &newcomer->name) !=
                                HELLO_INCOMPLETE ||
                            conn->peer_ended || conn->broken))
        let_in(newcomer);
}

static void greet(struct newcomer *newcomer)
{
    const struct listener_config *config = config_of(newcomer);
    struct conn *conn = &newcomer->conn;
    if (config->tls.server)
        tls_attach(conn, tls_accept(config->tls.server));
    if (config->mode == MODE_TCP &&
        !access_allows(&config->access, &newcomer->accepted.peers.client))
        let_go(newcomer, REJECTED_DENIED);
    else if (config->tls.server && !conn->tls)
        let_go(newcomer, REJECTED_RESOURCES);
    else if (conn->tls || config->reads_server_name)
        take_step(newcomer, conn->tls ? shake_hands : read_hello, config->timeouts.handshake,
                  REJECTED_HANDSHAKE_TIMEOUT);
    else
        let_in(newcomer);
}

/* It peeks and then takes only the header, so that what follows stays in the socket. */
static enum proxy_parse_status take_header(struct newcomer *newcomer)
{
    struct conn *conn = &newcomer->conn;
    char *scratch = conn->context->scratch;
    ssize_t length = conn_peek(conn, scratch, PROXY_MAX_HEADER);
    if (length <= 0)
        return length == CONN_BLOCKED ? PROXY_INCOMPLETE : PROXY_MALFORMED;
    text_add(&newcomer->header, (struct slice){scratch, length});
    if (newcomer->header.failed)
        return PROXY_MALFORMED;
    struct slice rest = text_slice(&newcomer->header);
    enum proxy_parse_status status = proxy_header_parse(&rest, &newcomer->accepted.peers);
    length -= status == PROXY_COMPLETE ? (ssize_t)rest.length : 0;
    return conn_read(conn, scratch, length) == length ? status : PROXY_MALFORMED;
}

static void read_header(struct conn *conn)
{
    struct newcomer *newcomer = newcomer_of(conn);
    enum proxy_parse_status status = take_header(newcomer);
    if (status == PROXY_COMPLETE)
        greet(newcomer);
    else if (status == PROXY_MALFORMED)
        let_go(newcomer, REJECTED_PROXY_HEADER);
    else if (conn->readable)
        conn_yield(conn);
}

static void on_timeout(struct timer *timer)
{
    struct newcomer *newcomer = CONTAINER_OF(timer, struct newcomer, timer);
    let_go(newcomer, newcomer->if_late);
}

static void review(struct session *session UNUSED)
{
}

static void abort_session(struct session *session)
{
    let_go((struct newcomer *)session, CLOSED_SHUTDOWN);
}

static struct session_info get_info(const struct session *session)
{
    return (struct session_info){.conn = &((const struct newcomer *)session)->conn};
}

static const struct session_kind newcomer_kind = {review, abort_session, get_info};

static void receive(struct worker_context *worker, const struct accepted_conn *accepted)
{
    struct newcomer *newcomer = calloc(1, sizeof *newcomer);
    if (!newcomer) {
        accepted_conn_refuse(worker, accepted, REJECTED_RESOURCES);
        return;
    }
    session_begin(&newcomer->session, &newcomer_kind, worker, accepted);
    newcomer->accepted = *accepted;
    refcount_retain(&accepted->generation->refs);
    timer_init(&newcomer->timer, worker_loop(worker), on_timeout);
    const struct listener_config *config = config_of(newcomer);
    if (!conn_open(&newcomer->conn, &worker->conns, accepted->fd, read_header))
        let_go(newcomer, REJECTED_RESOURCES);
    else if (config->accept_proxy_protocol)
        take_step(newcomer, read_header, config->timeouts.request_head, REJECTED_PROXY_HEADER);
    else
        greet(newcomer);
}

/* A Unix socket is guarded by its file's mode. */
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
    if (now >= quiet_until &&
        atomic_compare_exchange_strong(&frontend->listener->quiet_until, &quiet_until,
                                       now + TIME_BETWEEN_WARNINGS))
        log_warning("listener %s: refused %s, which may not send a PROXY header since it is not in "
                    "%s; the stats count the rest",
                    frontend->config->section.name, ip_format(&accepted->peers.client).string,
                    frontend->config->proxy_senders.are_trusted_proxies ? "trusted_proxies"
                                                                        : "accept_proxy_protocol");
    accepted_conn_refuse(worker, accepted, REJECTED_PROXY_HEADER);
}

void welcome(struct worker_context *worker, const struct accepted_conn *accepted)
{
    const struct listener_config *config = accepted->bind->frontend->config;
    atomic_fetch_add_explicit(&worker->served, 1, memory_order_relaxed);
    if (config->accept_proxy_protocol && !may_send_header(config, &accepted->peers.client))
        refuse_sender(worker, accepted);
    else if (config->accept_proxy_protocol || config->tls.server || config->reads_server_name)
        receive(worker, accepted);
    else
        serve(worker, accepted);
}
