/* The first thing that happens to a connection on the worker that will serve it: its PROXY header
 * is read, its TLS is ended or looked into for the server's name, and it goes to the relay or to
 * HTTP. */
#pragma once

#include "proxy/session.h"

void handshake_start(struct worker_context *worker, const struct accepted_conn *accepted);
