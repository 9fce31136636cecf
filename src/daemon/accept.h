/* Accepts connections and keeps the workers evenly loaded. Only a worker's own thread may call
 * this. */
#pragma once

#include "daemon/worker.h"

void acceptors_start(struct worker_generation *worker_generation);

/* Stops accepting. If a port is closing, the connections already in its backlog are accepted
 * first. */
void acceptors_stop(struct worker_generation *worker_generation);

/* How many clients wait in the kernel's queues of the worker's sockets for `listener`. If that is
 * NULL, counts the clients of every listener that has room for them. */
size_t acceptors_backlog(const struct worker *worker, const struct listener *listener);

/* Restarts each of the worker's acceptors that was paused. */
void acceptors_resume(struct worker *worker);
