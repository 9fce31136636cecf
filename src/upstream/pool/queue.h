/* The clients that wait on a pool, first in and first out, for room or for a first health check.
 * Whichever thread changes something picks for them, and mails each its lease. */
#pragma once

#include "upstream/pool/selection.h"

/* Serves those ahead, then this claim, which stays in the queue if it has to wait. */
enum selection_result queue_join(struct selection *selection, const struct pool *pool, nanos now);
bool queue_leave(struct selection *selection);

/* After a release, and after a change of health or of the file. The caller holds the
 * pool's lock. */
void queue_on_release(struct pool_state *state, nanos now);
void queue_rescan(struct pool_state *state, nanos now);

/* Tells every claim to submit again. The caller holds the pool's lock. */
void queue_wake_all(struct pool_state *state);
