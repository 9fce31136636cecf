/* An HTTP/2 connection to a backend, which requests share. It connects by itself, so that all the
 * requests which arrive meanwhile wait for the one connection. It stays in an idle pool, busy or
 * not, until it is retired and takes no new requests. It belongs to one worker. */
#pragma once

#include "upstream/dial.h"

/* Opens a stream to the dial's endpoint, on a connection that may still be connecting. On failure
 * returns NULL and sets errno, which is EDQUOT if no descriptor could be reserved. */
struct h2_stream *h2_upstream_open_stream(struct idle_pool *idle_pool, struct dial *dial);
void h2_upstream_close_stream(struct h2_stream *stream, struct dial *dial);

/* Returns 0 once the stream's connection is up, EINPROGRESS until then, and otherwise the error. */
int h2_upstream_connect_result(const struct h2_stream *stream);

/* What went wrong with TLS, or NULL. */
const char *h2_upstream_tls_failure(const struct h2_stream *stream);

/* A stream that waited for the connection may find that the backend allows no more streams. */
bool h2_upstream_has_capacity(const struct h2_stream *stream);

/* Retires the stream's connection if the backend has sent nothing on it since `when`. */
void h2_upstream_retire_if_silent(const struct h2_stream *stream, nanos when);

/* Retires all of the HTTP/2 connections. Those in use close once their last stream has ended. */
void idle_pool_retire_h2(struct idle_pool *idle_pool);

/* The first retires the connections whose reuse key is no longer current. The second closes all
 * connections that have no stream. */
void h2_upstreams_review(struct upstream_context *context);
void h2_upstreams_close_idle(struct upstream_context *context);
