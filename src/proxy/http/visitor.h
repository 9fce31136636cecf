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

struct visitor {
    struct session session;
    struct view *view;
    const struct door *door;
    struct private_conns *private_conns; /* or NULL */
};

void visitor_begin(struct visitor *visitor, const struct session_kind *kind, struct proxy *proxy,
                   const struct arrival *arrival);
void visitor_end(struct visitor *visitor, enum listener_counter why);

/* Leaves the gates alone: for an errand, or a connection that begins again as another kind. */
void visitor_dissolve(struct visitor *visitor);

/* Moves to the worker's newest generation. False if the daemon is draining or the listener is gone
 * or now asks something else of TLS: the visitor then stays where it is, and should take no more
 * requests than it must. */
bool visitor_follow(struct visitor *visitor);

/* Makes them if need be. NULL without memory. */
struct private_conns *http_session_private_conns(struct visitor *visitor);

static inline const struct listener_timeouts *visitor_timeouts(const struct visitor *visitor)
{
    return &visitor->door->frontend->config->timeouts;
}
