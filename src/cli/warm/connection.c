#include "cli/warm/connection.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "io/proxy_header.h"
#include "io/socket.h"

/* Bounds how late a signal is noticed that comes just before a wait. */
#define MAX_POLL_TIME (200 * MILLISECOND)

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

static const char *await(int fd, short events, nanos deadline)
{
    for (nanos left; !is_interrupted && (left = deadline - clock_now()) > 0;) {
        struct timespec span = {.tv_nsec = MIN(left, MAX_POLL_TIME)};
        if (ppoll(&(struct pollfd){fd, events, 0}, 1, &span, NULL) > 0)
            return NULL;
    }
    return is_interrupted ? "interrupted" : "it took too long; raise --timeout";
}

void warm_sleep_until(nanos when)
{
    await(-1, 0, when);
}

/* After a call that did nothing: waits until it is worth repeating. */
static const char *await_retry(struct warm_conn *conn, ssize_t result, short events)
{
    if (!conn->tls)
        return errno == EAGAIN ? await(conn->fd, events, conn->deadline) : socket_error_text(errno);
    int error = SSL_get_error(conn->tls, (int)result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return await(conn->fd, error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, conn->deadline);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "connection reset";
}

const char *warm_conn_send(struct warm_conn *conn, struct slice bytes)
{
    const char *problem = NULL;
    while (!problem && bytes.length > 0) {
        ssize_t sent = conn->tls ? SSL_write(conn->tls, bytes.data, (int)bytes.length)
                                 : send(conn->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
        if (sent > 0)
            bytes = slice_from(bytes, sent);
        else
            problem = await_retry(conn, sent, POLLOUT);
    }
    return problem;
}

static bool has_ended(const struct warm_conn *conn, ssize_t result)
{
    return conn->tls ? SSL_get_error(conn->tls, (int)result) == SSL_ERROR_ZERO_RETURN : result == 0;
}

const char *warm_conn_receive(struct warm_conn *conn, struct text *input)
{
    /* A body that never pauses must still meet the deadline. */
    const char *problem = await(conn->fd, POLLIN | POLLOUT, conn->deadline);
    while (!problem) {
        char buffer[65536];
        ssize_t count = conn->tls ? SSL_read(conn->tls, buffer, sizeof buffer)
                                  : recv(conn->fd, buffer, sizeof buffer, 0);
        if (count > 0 || has_ended(conn, count)) {
            text_add(input, (struct slice){buffer, MAX(count, 0)});
            return input->failed ? "out of memory" : NULL;
        }
        problem = await_retry(conn, count, POLLIN);
    }
    return problem;
}

static bool is_a_name(struct slice host)
{
    struct ip ip;
    return !slice_starts_with(host, "[") && !ip_parse(host, &ip);
}

/* The certificate is not checked: the daemon itself gave this address, and nothing secret
 * is sent. */
static const char *start_tls(struct warm_conn *conn)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    conn->tls = context ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!conn->tls || !SSL_set_fd(conn->tls, conn->fd))
        return "out of memory";
    if (is_a_name(text_slice(&conn->host)) && !SSL_set_tlsext_host_name(conn->tls, conn->host.data))
        ERR_clear_error(); /* too long for TLS, so the first certificate serves */
    const char *problem = NULL;
    for (int result; !problem && (result = SSL_connect(conn->tls)) != 1;)
        problem = await_retry(conn, result, POLLIN);
    return problem;
}

static const char *finish_connecting(struct warm_conn *conn)
{
    const char *problem = await(conn->fd, POLLOUT, conn->deadline);
    int error = socket_error(conn->fd);
    if (!problem && error != 0)
        return socket_error_text(error);
    if (!problem && conn->listener->wants_proxy_header) {
        struct proxy_header header = proxy_header_format(PROXY_V2, &(struct peers){0});
        problem = warm_conn_send(conn, (struct slice){header.bytes, header.length});
    }
    return !problem && conn->listener->is_secure ? start_tls(conn) : problem;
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
    conn->fd = socket_connect(&listener->address, CONNECT_DEFAULT);
    if (conn->fd < 0)
        return socket_error_text(errno);
    conn->listener = listener;
    text_add(&conn->host, host);
    const char *problem = conn->host.failed ? "out of memory" : finish_connecting(conn);
    if (problem)
        warm_conn_close(conn);
    return problem;
}

void warm_conn_close(struct warm_conn *conn)
{
    if (!conn->listener)
        return;
    if (conn->tls)
        SSL_shutdown(conn->tls);
    SSL_free(conn->tls);
    ERR_clear_error();
    close(conn->fd);
    text_free(&conn->host);
    *conn = (struct warm_conn){.deadline = conn->deadline};
}
