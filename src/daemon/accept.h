/* Accepts connections and keeps the workers evenly loaded. Only a worker's own thread may call
 * this. */
#pragma once

#include "daemon/worker.h"

void acceptors_start(struct worker_generation *worker_generation);

/* Stops accepting. If a port is closing, the connections already in its backlog are accepted
 * first. */
void acceptors_stop(struct worker_generation *worker_generation);

/* The clients that wait in the kernel's queues. */
struct waiting_clients {
    size_t count;
    uint16_t first_port; /* the range of the TCP ports that they wait on, if `count` is not 0 */
    uint16_t last_port;
    bool has_unknown; /* some have no address, or wait outside a queue that is full */
};

void waiting_clients_add(struct waiting_clients *total, struct waiting_clients more);

/* Who waits on the worker's sockets for `listener`. If that is NULL, counts the clients of every
 * listener that has room for them. */
struct waiting_clients acceptors_backlog(const struct worker *worker,
                                         const struct listener *listener);

/* Restarts each of the worker's acceptors that was paused. */
void acceptors_resume(struct worker *worker);
