/* What every HTTP client connection has, whatever its version: the listener that it is on, which
 * follows reloads, and the links that are its alone. */
#pragma once

#include "proxy/session.h"

/* Idle backend connections that one client may keep for itself, for each of the two reasons. */
#define MAX_PRIVATE_CONNS 8

/* Few clients have any, so an idle one pays only for a pointer. */
struct private_conns {
    struct idle_pool idle_pool; /* for those that carried its PROXY header */
    struct sign_ins *sign_ins;  /* by NTLM or Negotiate, or NULL */
};

struct http_session {
    struct session base;
    struct generation_ref *generation;
    const struct bind *bind;
    struct private_conns *private_conns; /* or NULL */
};

void http_session_begin(struct http_session *session, const struct session_kind *kind,
                        struct worker_context *worker, const struct accepted_conn *accepted);
void http_session_end(struct http_session *session, enum end_reason why);

/* Leaves the gates alone: for an errand, or a connection that begins again as another kind. */
void http_session_detach(struct http_session *session);

/* Moves to the worker's newest generation. False if the daemon is draining or the listener is gone
 * or now asks something else of TLS: the visitor then stays where it is, and should take no more
 * requests than it must. */
bool http_session_follow_reload(struct http_session *session);

/* Makes them if need be. NULL without memory. */
struct private_conns *http_session_private_conns(struct http_session *session);

static inline const struct listener_timeouts *
http_session_timeouts(const struct http_session *session)
{
    return &session->bind->frontend->config->timeouts;
}
