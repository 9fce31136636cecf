/* An HTTP/1 connection to a backend. Between requests it waits in its endpoint's idle pool. If it
 * carried one client's PROXY header or authentication, it waits in that client's own idle pool
 * instead. It belongs to one worker. */
#pragma once

#include "upstream/reuse_key.h"

struct h1_upstream {
    struct h1_conn h1;
    struct upstream_context *context;
    struct reuse_key key;
    struct idle_pool *idle_pool; /* NULL while in use */
    struct list pool_link;
    struct list worker_link;
    nanos idle_since; /* 0 until its first request has ended */
    struct timer timer;
};

/* Returns a connection for the caller to connect, or NULL without memory. */
struct h1_upstream *h1_upstream_create(struct upstream_context *context,
                                       const struct reuse_key *key);

/* Takes an idle connection, or returns NULL. For a request that cannot be sent again, it avoids any
 * connection that the backend may be about to close. */
struct h1_upstream *h1_upstream_take(struct idle_pool *idle_pool, const struct reuse_key *key,
                                     bool cannot_resend);

/* Puts the connection in the idle pool if it can be reused, and closes it otherwise. */
void h1_upstream_keep_idle(struct h1_upstream *upstream, struct idle_pool *idle_pool,
                           unsigned max_idle, nanos timeout);

void h1_upstream_close(struct h1_upstream *upstream);

/* Notes that the backend closed the connection while it was idle, or just as it was reused. */
void h1_upstream_note_idle_close(const struct h1_upstream *upstream);

void idle_pool_close_h1(struct idle_pool *idle_pool);

/* The first closes the idle connections whose reuse key is no longer current. The second closes all
 * idle connections. */
void h1_upstreams_review(struct upstream_context *context);
void h1_upstreams_close_idle(struct upstream_context *context);
