/* A pool's queue of clients that wait for a backend with room, or for a first health check. Higher
 * priorities go first. Within a priority, codel.h decides the order and who is shed. The thread
 * that frees a slot or changes a verdict picks for the clients, and wakes each on its own loop. Any
 * thread may call these. */
#pragma once

#include "upstream/pool/selection.h"

/* Serves the selections ahead and then this one, which stays in the queue if it has to wait. */
enum selection_result queue_join(struct selection *selection, const struct pool *pool, nanos now);

/* Returns false if it is too late, because the selection's `wake` has been posted. */
bool queue_leave(struct selection *selection);

/* A waiting selection calls this when queue_poll_delay has passed, since no event marks a timeout
 * or the end of a back-off. If the wait is over, `wake` is posted. */
void queue_poll(struct selection *selection, nanos now);
nanos queue_poll_delay(const struct selection *selection, nanos now);

/* Notes that the client of a waiting selection has given up. The selection stays in the queue. */
void queue_record_abandonment(struct selection *selection, nanos now);

/* Serves the queue after an endpoint has gained room. */
void queue_on_room(struct pool_state *state, nanos now);

/* The caller of the remaining two holds the pool's lock. */

/* Serves the queue after a change of health or a reload. */
void queue_rescan(struct pool_state *state, nanos now);

/* Empties the queue, and wakes every selection to submit again. */
void queue_wake_all(struct pool_state *state);
