/* A FastCGI connection to a backend. An idle one holds one of the backend's processes, so it is
 * kept only for moments, as pool/accept_queue.h decides. It belongs to one worker. */
#pragma once

#include "fastcgi/conn.h"
#include "io/timer.h"
#include "upstream/reuse_key.h"

struct fastcgi_upstream {
    struct fastcgi_conn fastcgi;
    struct upstream_context *context;
    struct reuse_key key;
    struct queue_place place;
    nanos began_at; /* of its latest request */
    bool is_idle;
    nanos idle_since;
    nanos idle_timeout;
    struct list idle_link;
    struct timer timer;
};

/* Returns a connection for the caller to connect, or NULL without memory. */
struct fastcgi_upstream *fastcgi_upstream_create(struct upstream_context *context,
                                                 const struct reuse_key *key);

/* Takes an idle connection, or returns NULL. */
struct fastcgi_upstream *fastcgi_upstream_take(struct upstream_context *context,
                                               const struct reuse_key *key);

/* Keeps the connection for another request if that is safe, and closes it otherwise. */
void fastcgi_upstream_keep_idle(struct fastcgi_upstream *upstream, unsigned max_idle,
                                nanos timeout);

void fastcgi_upstream_close(struct fastcgi_upstream *upstream);
void fastcgi_upstreams_close_idle(struct upstream_context *context);
