/* Owns a client connection in TCP mode: applies the access rules and limits, connects to a backend,
 * and relays bytes unchanged both ways. Only the connection's worker thread may call it. */
#pragma once

#include "proxy/session.h"

void relay_start(struct worker_context *worker, const struct accepted_conn *accepted);
