/* Accepts connections and keeps the workers evenly loaded. Only a worker's own thread may call
 * this. */
#pragma once

#include "daemon/worker.h"

void acceptors_start(struct worker_generation *worker_generation);

/* Stops accepting. If a port is closing, the connections already in its backlog are accepted
 * first. */
void acceptors_stop(struct worker_generation *worker_generation);

/* Restarts each of the worker's acceptors that was paused. */
void acceptors_resume(struct worker *worker);
