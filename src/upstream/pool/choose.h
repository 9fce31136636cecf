/* Choosing within one pool: which backends qualify, what the picker says, and taking the lease. */
#pragma once

#include "upstream/pool/claim.h"

/* Never CLAIM_QUEUE_FULL. It only reports that a wait is needed; queueing is the caller's. */
enum claim_result choose_backend(struct claim *claim, const struct pool *pool, nanos now);

bool member_has_room(const struct backend *backend);

static inline bool is_placed_by_key(const struct claim *claim, const struct pool *pool)
{
    return pool->config->balance->uses_key && claim->key.length > 0;
}

static inline bool key_never_moves(const struct claim *claim, const struct pool *pool)
{
    return is_placed_by_key(claim, pool) && pool->config->on_down == ON_DOWN_FAIL;
}
