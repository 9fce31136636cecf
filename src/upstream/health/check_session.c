#include "upstream/health/check_session.h"

#include <errno.h>
#include <math.h>

#include "io/socket.h"
#include "upstream/health/prober.h"

void check_session_close(struct check_session *session)
{
    check_conn_close(&session->check);
    session->step = CHECK_IDLE;
}

void check_session_free(struct check_session *session)
{
    check_session_close(session);
    tls_session_cache_free(&session->tls_sessions);
}

static void fail(struct check_session *session, int error, const char *prefix, const char *reason)
{
    struct check_outcome outcome = {.load = NAN};
    check_finish(&outcome, false, "%s%s", prefix, reason);
    check_session_close(session);
    session->on_end(session, &outcome, error);
}

static void fail_with(struct check_session *session, int error)
{
    fail(session, error, "", socket_error_text(error));
}

static void fail_for_tls(struct check_session *session)
{
    fail(session, EPROTO, "TLS: ", tls_failure(session->check.conn->tls));
}

/* `sentinel` is the peer, or NULL if the backend is. Returns false without memory. */
static bool attach_tls(struct check_session *session, const struct address_config *sentinel)
{
    const struct probe *probe = session->probe;
    struct tls_target target = {.client = probe->health->tls.client,
                                .wants_http2 = session->check.is_http2,
                                .session_cache = &session->tls_sessions};
    tls_attach(session->check.conn,
               sentinel ? host_tls_connect(sentinel->host, &sentinel->address, target)
                        : backend_tls_connect(probe->backend, probe->endpoint, target));
    return session->check.conn->tls != NULL;
}

static void upgrade_to_tls(struct check_session *session)
{
    struct check_conn *check = &session->check;
    /* Bytes that came in the clear must not pass for bytes that came through TLS. */
    if (check->input.length > check->progress.consumed) {
        fail(session, EPROTO, "TLS: ", "the peer sent more in the clear before the handshake");
        return;
    }
    if (!attach_tls(session, NULL)) {
        fail_with(session, ENOMEM);
        return;
    }
    text_clear(&check->input);
    check->progress.consumed = 0;
    session->step = CHECK_HANDSHAKING;
    conn_yield(check->conn);
}

static void read_response(struct check_session *session, bool is_final)
{
    struct probe *probe = session->probe;
    struct check_outcome outcome = {
        .backend = probe->backend, .scram_key = &probe->scram_key, .load = NAN};
    int error = check_conn_read(&session->check, probe->health, is_final, &outcome);
    if (error == 0) {
        (is_final ? check_conn_close : check_conn_drain)(&session->check);
        session->step = CHECK_IDLE;
        session->on_end(session, &outcome, 0);
    } else if (error == EPROTO) {
        fail_for_tls(session);
    } else if (error != EINPROGRESS) {
        fail_with(session, error);
    } else if (session->check.progress.wants_tls) {
        upgrade_to_tls(session);
    }
}

/* Sends the request. After an upgrade to TLS, the check instead goes on from where it was. */
static void begin_reading(struct check_session *session)
{
    struct check_conn *check = &session->check;
    bool is_upgraded = check->progress.wants_tls;
    check->progress.wants_tls = false;
    session->step = CHECK_READING;
    if (!is_upgraded && !check_conn_send(check, session->probe->health, session->probe->backend))
        fail_with(session, ENOMEM);
    /* An HTTP/2 request is sent only at the end of the loop's turn. */
    else if (!check->is_http2)
        read_response(session, false);
}

static void advance_handshake(struct check_session *session)
{
    struct conn *conn = session->check.conn;
    enum tls_progress progress = conn->tls ? tls_handshake(conn) : TLS_DONE;
    if (progress == TLS_DONE)
        begin_reading(session);
    else if (progress == TLS_FAILED)
        fail_for_tls(session);
}

static void handle_connected(struct check_session *session)
{
    /* A backend may accept and reset at once. The kind of check decides whether that passes. */
    struct conn *conn = session->check.conn;
    int error = socket_error(conn->fd);
    if (error == ECONNRESET || error == EPIPE) {
        conn_fail(conn);
    } else if (error != 0) {
        fail_with(session, error);
        return;
    }
    bool is_backend = session->check.kind != &sentinel_check;
    struct proxy_header header = proxy_header_format(
        is_backend ? session->probe->proxy_version : PROXY_OFF, &(struct peers){0});
    conn_write_raw(conn, (struct slice){header.bytes, header.length});
    session->step = CHECK_HANDSHAKING;
    advance_handshake(session);
}

static void on_ready(void *check)
{
    struct check_session *session = CONTAINER_OF(check, struct check_session, check);
    if (session->step == CHECK_IDLE)
        check_conn_drain(check);
    else if (session->step == CHECK_READING)
        read_response(session, false);
    else if (session->step == CHECK_HANDSHAKING)
        advance_handshake(session);
    else if (session->check.conn->writable)
        handle_connected(session);
}

static void connect_to(struct check_session *session, const struct check_kind *kind,
                       const struct address_config *sentinel)
{
    struct probe *probe = session->probe;
    const struct health_config *health = probe->health;
    struct address address = sentinel ? sentinel->address : probe_address(probe);
    check_session_close(session);
    int fd = socket_connect(&address, CONNECT_DEFAULT);
    if (fd < 0 || !check_conn_open(&session->check, &probe->prober->checks, fd, health, on_ready)) {
        fail_with(session, errno);
        return;
    }
    session->check.kind = kind;
    session->step = CHECK_CONNECTING;
    if (health->tls.client && !health->uses_starttls && !attach_tls(session, sentinel))
        fail_with(session, ENOMEM);
}

void check_session_start(struct check_session *session, struct probe *probe,
                         const struct check_kind *kind, check_session_callback *on_end)
{
    session->probe = probe;
    session->on_end = on_end;
    connect_to(session, kind, NULL);
}

void check_session_ask_sentinel(struct check_session *session, struct probe *probe, size_t index,
                                check_session_callback *on_end)
{
    session->probe = probe;
    session->on_end = on_end;
    connect_to(session, &sentinel_check, &probe->health->sentinels.items[index]);
}

void check_session_conclude(struct check_session *session)
{
    read_response(session, true);
}

const char *check_session_timeout_reason(const struct check_session *session)
{
    return session->step == CHECK_CONNECTING    ? "timed out connecting"
           : session->step == CHECK_HANDSHAKING ? "timed out in the TLS handshake"
                                                : "timed out waiting for the answer";
}
