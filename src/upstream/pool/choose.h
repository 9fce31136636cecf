/* Choosing within one pool: which backends qualify, what the picker says, and taking the lease. */
#pragma once

#include "upstream/pool/selection.h"

/* Never CLAIM_QUEUE_FULL. It only reports that a wait is needed; queueing is the caller's. */
enum selection_result choose_backend(struct selection *selection, const struct pool *pool,
                                     nanos now);

bool backend_has_capacity(const struct backend *backend);

static inline bool is_placed_by_key(const struct selection *selection, const struct pool *pool)
{
    return pool->config->balance->uses_key && selection->key.length > 0;
}

static inline bool key_never_moves(const struct selection *selection, const struct pool *pool)
{
    return is_placed_by_key(selection, pool) && pool->config->on_down == ON_DOWN_FAIL;
}
