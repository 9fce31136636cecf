/* What an HTTP client's connection has, whatever its version: the listener that it is on, which
 * follows reloads, and its private connections to backends. For the client's worker. */
#pragma once

#include "proxy/session.h"
#include "upstream/private_conns.h"

struct http_session {
    struct session base;
    struct generation_ref *generation;
    const struct bind *bind;
    struct private_conns *private_conns; /* or NULL */
};

void http_session_begin(struct http_session *session, const struct session_kind *kind,
                        struct worker_context *worker, const struct accepted_conn *accepted);
void http_session_end(struct http_session *session, enum end_reason why);

/* Ends the session but keeps the connection counted, because it goes on as another protocol. */
void http_session_detach(struct http_session *session);

/* Moves the session to the worker's newest generation. Returns false if the daemon is draining, or
 * the listener is gone or has other TLS requirements now. The session then stays where it is, and
 * should take no more requests than it must. */
bool http_session_follow_reload(struct http_session *session);

static inline const struct listener_timeouts *
http_session_timeouts(const struct http_session *session)
{
    return &session->bind->frontend->config->timeouts;
}
