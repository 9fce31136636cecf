/* Makes room under a full connection cap, by closing connections that only wait for their clients.
 *
 * Nothing is tracked while there is room. A shortage starts a round: every worker lists its waiting
 * connections, the last worker to do so chooses among them all (limit/eviction.h), and each worker
 * then closes those of its own that were chosen and are still waiting. Only workers may call
 * this. */
#pragma once

#include "daemon/worker.h"

/* Starts a round for the listener's max_connections or, if `listener` is NULL, for the daemon's
 * descriptors, unless one is running or has just run. Returns how long to wait before asking again.
 */
nanos evictor_request(struct worker_group *workers, struct listener *listener, nanos now);

/* Lets connections to backends borrow the descriptors that waiting clients have set aside, and
 * repays them by eviction. The control thread calls this before the workers start. */
void evictor_init(struct worker_group *workers);
