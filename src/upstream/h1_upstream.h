/* An HTTP/1 connection to a backend. Between requests it rests on a shelf: its server's, or, if it
 * carried one client's PROXY header or sign-in, that client's. It belongs to one worker. */
#pragma once

#include "upstream/reuse_key.h"

struct h1_upstream {
    struct h1_conn h1;
    struct upstream_context *context;
    struct reuse_key key;
    struct idle_pool *idle_pool; /* NULL while in use */
    struct list pool_link;
    struct list worker_link;
    nanos idle_since; /* 0 until it has served once */
    struct timer timer;
};

/* The caller connects it. NULL without memory. */
struct h1_upstream *h1_upstream_create(struct upstream_context *context,
                                       const struct reuse_key *key);

/* An idle link, or NULL. For a request that cannot be sent again,
 * it passes over any link that the server may be about to close. */
struct h1_upstream *h1_upstream_take(struct idle_pool *idle_pool, const struct reuse_key *key,
                                     bool cannot_resend);

/* Shelves the link if it can serve again, and closes it otherwise. */
void h1_upstream_keep_idle(struct h1_upstream *upstream, struct idle_pool *idle_pool,
                           unsigned most_idle, nanos timeout);

/* Accepts NULL. */
void h1_upstream_close(struct h1_upstream *upstream);

/* Notes that the server closed the link while it was idle, or just as it was reused. */
void h1_upstream_note_idle_close(const struct h1_upstream *upstream);

void idle_pool_close_h1(struct idle_pool *idle_pool);

/* Closes the idle links of servers that are gone or revoked; and all idle links. */
void h1_upstreams_review(struct upstream_context *context);
void h1_upstreams_close_idle(struct upstream_context *context);
