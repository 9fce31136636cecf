/* Owns an HTTP/1 client connection until it closes, and runs one exchange after another on it. Only
 * the connection's worker thread may call it. */
#pragma once

#include "proxy/session.h"

void h1_session_start(struct worker_context *worker, const struct accepted_conn *accepted);
