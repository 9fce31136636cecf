/* Where a route sends its requests: to one pool, or to the pools of a split.
 *
 * A target names its pools and does not own them, so it can outlive its generation and find the
 * same pools in a newer one. The control thread builds it, and any thread may then use it. */
#pragma once

#include "upstream/generation_ref.h"
#include "upstream/pool/pool.h"

struct target_pool {
    const char *name;
    unsigned weight;
    const struct pool *pool; /* valid only while the target's own generation is in use */
};

struct upstream_target {
    uint64_t generation; /* the number of the generation that the target was built for */
    ARRAY_OF(struct target_pool) pools;
    struct route_timeouts timeouts; /* where `response` or `stream` is 0, the pool's applies */

    /* The rest is for a split. */
    const struct picker *picker; /* NULL if there is no split */
    struct key_source key;
    _Atomic uint64_t cursor;

    struct upstream_target *next; /* for the owner's list */
};

/* These return NULL when memory runs out. `pools` is the generation's array of pools. */
struct upstream_target *target_for_pool(const struct pool *pool, uint64_t generation,
                                        struct arena *arena);
struct upstream_target *target_for_split(const struct route_config *route, const struct pool *pools,
                                         uint64_t generation, struct arena *arena);

/* Whether the generation has every pool of the target. */
bool target_exists_in(const struct upstream_target *target,
                      const struct generation_ref *generation);

static inline const struct pool *target_pool(const struct upstream_target *target, size_t index,
                                             const struct generation_ref *generation)
{
    const struct target_pool *item = &target->pools.items[index];
    return generation->number == target->generation
               ? item->pool
               : table_get(generation->pools, slice_of(item->name));
}

/* The number of pools in the target's split, or 0 if it has no split. */
static inline size_t target_split_size(const struct upstream_target *target)
{
    return target->picker ? target->pools.count : 0;
}

/* One request's choice among the pools of a target. */
struct pool_choice {
    struct upstream_target *target;
    struct generation_ref *generation;
    struct request *request;
    uint64_t tried; /* a bit for each pool of the split that the request has tried */
};

static inline const struct pool *choice_pool(const struct pool_choice *choice, size_t index)
{
    return target_pool(choice->target, index, choice->generation);
}
