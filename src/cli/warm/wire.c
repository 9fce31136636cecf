#include "cli/warm/wire.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "io/proxy_header.h"
#include "io/socket.h"

/* Bounds how late a signal is noticed that comes just before a wait. */
#define LONGEST_POLL (200 * MILLISECOND)

static volatile sig_atomic_t is_interrupted;

static void on_signal(UNUSED int number)
{
    is_interrupted = true;
}

void wire_catch_signals(void)
{
    struct sigaction once = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    signal(SIGPIPE, SIG_IGN);
}

bool wire_is_interrupted(void)
{
    return is_interrupted;
}

static const char *await(int fd, short events, nanos deadline)
{
    for (nanos left; !is_interrupted && (left = deadline - clock_now()) > 0;) {
        struct timespec span = {.tv_nsec = MIN(left, LONGEST_POLL)};
        if (ppoll(&(struct pollfd){fd, events, 0}, 1, &span, NULL) > 0)
            return NULL;
    }
    return is_interrupted ? "interrupted" : "it took too long; raise --timeout";
}

void wire_sleep_until(nanos when)
{
    await(-1, 0, when);
}

/* After a call that did nothing: waits until it is worth repeating. */
static const char *await_turn(struct wire *wire, ssize_t result, short events)
{
    if (!wire->tls)
        return errno == EAGAIN ? await(wire->fd, events, wire->deadline) : socket_error_text(errno);
    int error = SSL_get_error(wire->tls, (int)result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return await(wire->fd, error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, wire->deadline);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "connection reset";
}

const char *wire_send(struct wire *wire, struct slice bytes)
{
    const char *problem = NULL;
    while (!problem && bytes.length > 0) {
        ssize_t sent = wire->tls ? SSL_write(wire->tls, bytes.data, (int)bytes.length)
                                 : send(wire->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
        if (sent > 0)
            bytes = slice_from(bytes, sent);
        else
            problem = await_turn(wire, sent, POLLOUT);
    }
    return problem;
}

static bool has_ended(const struct wire *wire, ssize_t result)
{
    return wire->tls ? SSL_get_error(wire->tls, (int)result) == SSL_ERROR_ZERO_RETURN : result == 0;
}

const char *wire_receive(struct wire *wire, struct text *input)
{
    /* A body that never pauses must still meet the deadline. */
    const char *problem = await(wire->fd, POLLIN | POLLOUT, wire->deadline);
    while (!problem) {
        char buffer[65536];
        ssize_t count = wire->tls ? SSL_read(wire->tls, buffer, sizeof buffer)
                                  : recv(wire->fd, buffer, sizeof buffer, 0);
        if (count > 0 || has_ended(wire, count)) {
            text_add(input, (struct slice){buffer, MAX(count, 0)});
            return input->failed ? "out of memory" : NULL;
        }
        problem = await_turn(wire, count, POLLIN);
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
static const char *shake_hands(struct wire *wire)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    wire->tls = context ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!wire->tls || !SSL_set_fd(wire->tls, wire->fd))
        return "out of memory";
    if (is_a_name(text_slice(&wire->host)) && !SSL_set_tlsext_host_name(wire->tls, wire->host.data))
        ERR_clear_error(); /* too long for TLS, so the first certificate serves */
    const char *problem = NULL;
    for (int result; !problem && (result = SSL_connect(wire->tls)) != 1;)
        problem = await_turn(wire, result, POLLIN);
    return problem;
}

static const char *greet(struct wire *wire)
{
    const char *problem = await(wire->fd, POLLOUT, wire->deadline);
    int error = socket_error(wire->fd);
    if (!problem && error != 0)
        return socket_error_text(error);
    if (!problem && wire->entrance->wants_proxy_header) {
        struct proxy_header header = proxy_header_format(PROXY_V2, &(struct peers){0});
        problem = wire_send(wire, (struct slice){header.bytes, header.length});
    }
    return !problem && wire->entrance->is_secure ? shake_hands(wire) : problem;
}

bool wire_leads_to(const struct wire *wire, const struct warm_entrance *entrance, struct slice host)
{
    return wire->entrance == entrance && slice_equal(text_slice(&wire->host), host);
}

const char *wire_open(struct wire *wire, const struct warm_entrance *entrance, struct slice host)
{
    wire_close(wire);
    wire->fd = socket_connect(&entrance->address, CONNECT_DEFAULT);
    if (wire->fd < 0)
        return socket_error_text(errno);
    wire->entrance = entrance;
    text_add(&wire->host, host);
    const char *problem = wire->host.failed ? "out of memory" : greet(wire);
    if (problem)
        wire_close(wire);
    return problem;
}

void wire_close(struct wire *wire)
{
    if (!wire->entrance)
        return;
    if (wire->tls)
        SSL_shutdown(wire->tls);
    SSL_free(wire->tls);
    ERR_clear_error();
    close(wire->fd);
    text_free(&wire->host);
    *wire = (struct wire){.deadline = wire->deadline};
}
