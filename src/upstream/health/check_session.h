/* Takes one connection of a health check from its connect to its verdict: the PROXY header, TLS at
 * the start or when the protocol asks for it, the request and the answer. It belongs to the
 * prober's loop, and has no timer of its own. */
#pragma once

#include "upstream/health/check_conn.h"

struct probe;

enum check_session_step {
    CHECK_IDLE,
    CHECK_CONNECTING,
    CHECK_HANDSHAKING,
    CHECK_READING,
};

struct check_session;

/* `error` is 0 if the peer was judged, and else the system's error, which the outcome puts in
 * words. The session is idle by then. This may be called from within check_session_start. */
typedef void check_session_callback(struct check_session *session,
                                    const struct check_outcome *outcome, int error);

/* A zeroed session is idle. */
struct check_session {
    struct probe *probe; /* has the current settings, which a reload may replace at any step */
    check_session_callback *on_end;
    enum check_session_step step;
    struct check_conn check;
    struct tls_session_cache tls_sessions;
};

/* Closes any earlier connection, and checks the probe's backend with `kind`. */
void check_session_start(struct check_session *session, struct probe *probe,
                         const struct check_kind *kind, check_session_callback *on_end);

/* The same, but asks one of the sentinels, whose name must have an address. */
void check_session_ask_sentinel(struct check_session *session, struct probe *probe, size_t index,
                                check_session_callback *on_end);

/* Has the check decide on the bytes that have arrived. */
void check_session_conclude(struct check_session *session);

/* Says what a session that has run out of time was waiting for. */
const char *check_session_timeout_reason(const struct check_session *session);

/* Neither calls `on_end`. check_session_free also forgets the TLS session. */
void check_session_close(struct check_session *session);
void check_session_free(struct check_session *session);
