/* From a socket that is connecting to a stream that is ready for use: the connect's outcome, then
 * the PROXY header, then the handshake if the stream has TLS. */
#pragma once

#include "io/conn.h"
#include "io/proxy_header.h"

/* For whenever the stream is ready. Returns 0 once it is done, EINPROGRESS until then, and
 * otherwise the error, which is EPROTO when tls_failure has the reason. */
int connect_advance(struct conn *conn, enum proxy_version version, const struct peers *peers);
