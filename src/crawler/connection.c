#include "crawler/connection.h"

#include <errno.h>
#include <signal.h>

#include "io/connect.h"
#include "io/socket.h"
#include "io/tls/context.h"

/* The longest that the loop runs before the crawl checks for a signal. */
#define MAX_WAIT (50 * MILLISECOND)

/* The longest server name that a TLS handshake can carry. */
#define MAX_SERVER_NAME 255

static volatile sig_atomic_t is_interrupted;

static void on_signal(UNUSED int number)
{
    is_interrupted = true;
}

void warm_catch_signals(void)
{
    struct sigaction once = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    signal(SIGPIPE, SIG_IGN);
}

bool warm_is_interrupted(void)
{
    return is_interrupted;
}

static void stop_loop(void *loop)
{
    ((struct loop *)loop)->stopping = true;
}

static void on_timer(struct timer *timer)
{
    stop_loop(timer->loop);
}

/* The TLS client accepts any certificate and OpenSSL's default ciphers. That is safe because the
 * daemon itself gave the address, and nothing secret is sent. */
bool warm_conn_init(struct warm_conn *conn)
{
    if (!loop_init(&conn->loop))
        return false;
    conn_context_init(&conn->conns, &conn->loop);
    timer_init(&conn->timer, &conn->loop, on_timer);
    conn->tls_client = tls_client_create(&conn->arena);
    return conn->tls_client && !tls_context_set_ciphers(conn->tls_client->context, "DEFAULT");
}

void warm_conn_finish(struct warm_conn *conn)
{
    warm_conn_close(conn);
    tls_session_cache_free(&conn->tls_session);
    arena_free(&conn->arena);
    h1_context_free(&conn->h1_context);
    conn_context_finish(&conn->conns);
    loop_finish(&conn->loop);
}

const char *warm_conn_wait(struct warm_conn *conn, nanos deadline)
{
    loop_refresh_time(&conn->loop);
    nanos left = deadline - loop_now(&conn->loop);
    if (is_interrupted || left <= 0)
        return is_interrupted ? "interrupted" : "it took too long; raise --timeout";
    timer_start(&conn->timer, MIN(left, MAX_WAIT));
    conn->loop.stopping = false;
    loop_run(&conn->loop);
    return NULL;
}

/* A target that is an address sends no server name, so the listener's first certificate serves. */
static bool add_tls(struct warm_conn *conn)
{
    const char *host = text_string(&conn->host);
    bool can_send_name = host[0] != '[' && conn->host.length <= MAX_SERVER_NAME;
    struct tls_target target = {conn->tls_client,
                                can_send_name ? host : "::", .session_cache = &conn->tls_session};
    tls_attach(&conn->h1.conn, tls_connect(&target));
    return conn->h1.conn.tls != NULL;
}

static const char *finish_connecting(struct warm_conn *conn)
{
    enum proxy_version version = conn->listener->wants_proxy_header ? PROXY_V2 : PROXY_OFF;
    int error;
    while ((error = connect_advance(&conn->h1.conn, version, &(struct peers){0})) == EINPROGRESS) {
        const char *problem = warm_conn_wait(conn, conn->deadline);
        if (problem)
            return problem;
    }
    if (error == 0)
        return NULL;
    return error == EPROTO ? tls_failure(conn->h1.conn.tls) : socket_error_text(error);
}

bool warm_conn_is_open_to(const struct warm_conn *conn, const struct warm_listener *listener,
                          struct slice host)
{
    return conn->listener == listener && slice_equal(text_slice(&conn->host), host);
}

const char *warm_conn_open(struct warm_conn *conn, const struct warm_listener *listener,
                           struct slice host)
{
    warm_conn_close(conn);
    h1_init(&conn->h1, &conn->h1_context, false);
    channel_attach(&conn->h1.channel, stop_loop, &conn->loop);
    int fd = socket_connect(&listener->address, CONNECT_DEFAULT);
    if (fd < 0 || !conn_open(&conn->h1.conn, &conn->conns, fd, h1_on_ready))
        return socket_error_text(errno);
    conn->listener = listener;
    text_add(&conn->host, host);
    bool has_memory = !conn->host.failed && (!listener->is_secure || add_tls(conn));
    const char *problem = has_memory ? finish_connecting(conn) : "out of memory";
    if (problem)
        warm_conn_close(conn);
    return problem;
}

void warm_conn_close(struct warm_conn *conn)
{
    if (conn->listener)
        h1_close(&conn->h1, false);
    text_free(&conn->host);
    conn->listener = NULL;
}
