/* A pool's first-in, first-out queue of clients that wait for capacity or for a first health check.
 * The thread that frees a slot or changes a verdict picks for them, and wakes each on its own loop.
 * Any thread may call these. */
#pragma once

#include "upstream/pool/selection.h"

/* Serves the selections ahead and then this one, which stays in the queue if it has to wait. */
enum selection_result queue_join(struct selection *selection, const struct pool *pool, nanos now);
bool queue_leave(struct selection *selection);

/* Call the first after a lease is released, and the second after a change of health or a reload.
 * The caller holds the pool's lock. */
void queue_on_release(struct pool_state *state, nanos now);
void queue_rescan(struct pool_state *state, nanos now);

/* Empties the queue, and wakes every selection to submit again. The caller holds the pool's
 * lock. */
void queue_wake_all(struct pool_state *state);
