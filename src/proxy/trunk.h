/* An HTTP/2 connection to a backend, which requests share. It connects by itself, so that all who
 * come meanwhile wait for the one connection. It stays on a shelf, as a link does, for as long as
 * it takes new requests. It belongs to one worker. */
#pragma once

#include "proxy/dial.h"

/* A lane on a trunk to the server that was granted, perhaps one that is still connecting. NULL
 * leaves errno, which is EDQUOT if no descriptor could be borrowed. */
struct h2_stream *trunk_join(struct shelf *shelf, struct dial *dial);
void trunk_leave(struct h2_stream *stream, struct dial *dial);

/* 0 once the lane's trunk is connected, EINPROGRESS until then, and otherwise the error. */
int trunk_outcome(const struct h2_stream *stream);

/* What went wrong with TLS, or NULL. */
const char *trunk_tls_failure(const struct h2_stream *stream);

/* A lane that waited for the connection may find it full. */
bool trunk_has_room(const struct h2_stream *stream);

/* If the backend has said nothing at all since `when`, no more requests are sent its way. */
void trunk_doubt(const struct h2_stream *stream, nanos when);

/* Those in use close once their last stream has ended. */
void shelf_dismiss_trunks(struct shelf *shelf);

/* Retires the trunks of servers that are gone or revoked; and closes all that are idle. */
void trunks_review(struct proxy *proxy);
void trunks_shed(struct proxy *proxy);
