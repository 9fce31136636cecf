/* The first stage of a client connection on its worker. It reads the PROXY header, applies
 * max_connections_per_client, and then terminates TLS or peeks at the ClientHello for the server
 * name, as far as the listener asks for these. It then hands the connection to a TCP relay or an
 * HTTP session. Only the worker's thread may call it. */
#pragma once

#include "proxy/session.h"

void handshake_start(struct worker_context *worker, const struct accepted_conn *accepted);
