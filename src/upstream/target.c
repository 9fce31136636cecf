#include "upstream/target.h"

#include <stdlib.h>

static struct upstream_target *create(size_t pools, uint64_t generation, struct arena *arena)
{
    struct upstream_target *target = arena_allocate(arena, 1, sizeof *target);
    if (!target || !ARENA_ARRAY(arena, target->pools, pools))
        return NULL;
    target->generation = generation;
    return target;
}

static void add_pool(struct upstream_target *target, const struct pool *pool, unsigned weight,
                     struct arena *arena)
{
    target->pools.items[target->pools.count++] =
        (struct target_pool){arena_copy(arena, slice_of(pool->config->section.name)), weight, pool};
}

struct upstream_target *target_for_pool(const struct pool *pool, uint64_t generation,
                                        struct arena *arena)
{
    struct upstream_target *target = create(1, generation, arena);
    if (target)
        add_pool(target, pool, 1, arena);
    return arena->failed ? NULL : target;
}

struct upstream_target *target_for_split(const struct route_config *route, const struct pool *pools,
                                         uint64_t generation, struct arena *arena)
{
    struct upstream_target *target = create(route->split.count, generation, arena);
    if (!target)
        return NULL;

    struct candidate candidates[MAX_SPLIT_POOLS];
    ARRAY_EACH (entry, route->split) {
        candidates[target->pools.count] =
            (struct candidate){.name = entry->pool.name, .weight = entry->weight};
        add_pool(target, &pools[entry->pool.index], entry->weight, arena);
    }
    const struct picker_kind *kind =
        route->split_key.kind == KEY_NONE ? &smooth_wrr_picker : &rendezvous_picker;
    target->picker = arena_adopt(
        arena, picker_build(kind, (struct candidates){candidates, route->split.count}), free);

    target->key = key_source_copy(&route->split_key, arena);
    /* The rotation starts at a random place, so that frequent reloads favour no pool. */
    target->cursor = (uint32_t)random_seed();
    return arena->failed ? NULL : target;
}

bool target_exists_in(const struct upstream_target *target, const struct generation_ref *generation)
{
    for (size_t i = 0; i < target->pools.count; i++) {
        if (!target_pool(target, i, generation))
            return false;
    }
    return true;
}
