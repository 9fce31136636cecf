/* One worker's reference to a generation of the configuration. Everything in the generation stays
 * valid while the reference has users. Only that worker's thread may retain or release it. */
#pragma once

#include <stdint.h>

#include "base/refcount.h"
#include "base/table.h"

struct generation_ref {
    struct refcount refs;
    uint64_t number;
    const struct table *pools; /* each struct pool, by name */
    const struct bind_index *binds;
    const struct table *url_pools; /* each struct url_pool, by name */
};

/* Moves one user from `*held` to `newer`. */
static inline void generation_ref_move(struct generation_ref **held, struct generation_ref *newer)
{
    refcount_retain(&newer->refs);
    refcount_release(&(*held)->refs);
    *held = newer;
}

/* Whether `newest`, which may be NULL, came after `held`. A worker can hold a generation that it
 * has not switched to yet, if another worker handed it a client during a reload. */
static inline bool generation_ref_is_outdated(const struct generation_ref *held,
                                              const struct generation_ref *newest)
{
    return newest != held && newest && newest->number > held->number;
}
