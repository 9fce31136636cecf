/* An HTTP/2 connection to a backend, which requests share. It connects by itself, so that all who
 * come meanwhile wait for the one connection. It stays on a shelf, as a link does, for as long as
 * it takes new requests. It belongs to one worker. */
#pragma once

#include "upstream/dial.h"

/* A lane on a trunk to the server that was granted, perhaps one that is still connecting. NULL
 * leaves errno, which is EDQUOT if no descriptor could be borrowed. */
struct h2_stream *h2_upstream_open_stream(struct idle_pool *idle_pool, struct dial *dial);
void h2_upstream_close_stream(struct h2_stream *stream, struct dial *dial);

/* 0 once the lane's trunk is connected, EINPROGRESS until then, and otherwise the error. */
int h2_upstream_connect_result(const struct h2_stream *stream);

/* What went wrong with TLS, or NULL. */
const char *h2_upstream_tls_failure(const struct h2_stream *stream);

/* A lane that waited for the connection may find it full. */
bool h2_upstream_has_capacity(const struct h2_stream *stream);

/* If the backend has said nothing at all since `when`, no more requests are sent its way. */
void h2_upstream_retire_if_silent(const struct h2_stream *stream, nanos when);

/* Those in use close once their last stream has ended. */
void idle_pool_retire_h2(struct idle_pool *idle_pool);

/* Retires the trunks of servers that are gone or revoked; and closes all that are idle. */
void h2_upstreams_review(struct upstream_context *context);
void h2_upstreams_close_idle(struct upstream_context *context);
