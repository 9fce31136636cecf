/* Completes an outgoing connection: checks the result of connect, sends the PROXY header, and runs
 * the TLS handshake if there is one. Only the connection's thread may call it. */
#pragma once

#include "io/conn.h"
#include "io/proxy_header.h"

/* Call this on each `on_ready`. Returns 0 when done, EINPROGRESS until then, and otherwise the
 * error. After EPROTO, tls_failure has the reason. */
int connect_advance(struct conn *conn, enum proxy_version version, const struct peers *peers);
