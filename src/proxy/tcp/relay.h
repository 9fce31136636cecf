/* A TCP connection from accept to close: admitted, given a backend, and relayed unchanged. */
#pragma once

#include "proxy/session.h"

void relay_start(struct worker_context *worker, const struct accepted_conn *accepted);
