/* Telling the operator why a message was malformed. Only the worker's own thread may call these. */
#pragma once

#include "proxy/session.h"

/* A line in the daemon's log. Peers decide how many faults there are, so the lines are limited. */
void fault_log(struct session *session, struct http_fault fault);
void fault_log_response(struct worker_context *worker, const struct backend_state *backend,
                        struct http_fault fault);
