/* Chooses a backend within one pool: finds the backends that qualify, asks the picker, and takes
 * the lease. Any thread may call these. */
#pragma once

#include "upstream/pool/selection.h"

/* Reports that a wait is needed, but leaves queueing to the caller. So the result is never
 * SELECTION_QUEUE_FULL. */
enum selection_result choose_backend(struct selection *selection, const struct pool *pool,
                                     nanos now);

/* Takes a lease on a main backend that is healthy, has room and has not stalled, if there is one.
 */
bool choose_main_backend(struct selection *selection, const struct pool *pool, nanos now);

/* Returns a picker that covers at least the first `subset_end` backends. */
const struct picker *tier_picker(const struct tier *tier, size_t subset_end);

/* Whether the backend is below both its max_connections and its concurrency limit. */
bool backend_has_room(const struct backend *backend, nanos now);

static inline bool is_placed_by_key(const struct selection *selection, const struct pool *pool)
{
    return pool->config->balance->uses_key && selection->key.length > 0;
}

static inline bool key_never_moves(const struct selection *selection, const struct pool *pool)
{
    return is_placed_by_key(selection, pool) && pool->config->on_down == ON_DOWN_FAIL;
}
