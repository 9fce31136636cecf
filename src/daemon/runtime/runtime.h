/* Owns the state that outlives a reload, and the generations that are still in use. The control
 * thread reads it, and only tasks change it after startup. */
#pragma once

#include "auth/authenticators.h"
#include "cache/cache.h"
#include "proxy/worker_context.h"
#include "shortlink/table.h"
#include "trace/collector.h"
#include "upstream/discovery/discovery.h"
#include "upstream/discovery/overrides.h"
#include "upstream/url_pool.h"

/* One configuration, with pointers to the long-lived state that it uses. Immutable once built. */
struct generation {
    struct record record;
    uint64_t number; /* rises for DNS answers and overrides too */
    struct config *config;
    struct arena arena;
    ARRAY_OF(struct frontend) frontends;
    ARRAY_OF(struct pool) pools;
    struct table pools_by_name;
    ARRAY_OF(struct url_pool) url_pools;
    struct table url_pools_by_name;
    limit_list limits;
    struct redis_config *redis;  /* with its name resolved; NULL if no limit is shared */
    struct collector *collector; /* NULL without tracing */
    struct applications applications;
    authenticator_list authenticators;
    ARRAY_OF(struct cache *) caches;
    ARRAY_OF(struct link_table *) links;
    struct bind_index binds;
};

struct runtime {
    unsigned workers;
    uint64_t subset_seed; /* makes this daemon's subsets differ from other daemons' */
    const struct wakeup_group *on_capacity; /* woken when a full listener can accept again */
    struct generation *current;
    uint64_t files_applied; /* what the stats call the generation */
    struct discovery discovery;
    struct overrides overrides;
    bool assumes_names_resolve; /* offline commands count an unknown name as one backend */
    struct registry generations;
    struct registry listeners;
    struct registry pools;
    struct registry url_pools; /* apart from the file's pools, so that nothing reports them */
    struct registry limits;
    struct registry applications;
    struct registry auth_states;
    struct registry caches;
    struct registry links;
};

/* Returns a reference with a count of one. The caller must hold the generation's record until
 * `on_unused` is called. */
static inline struct generation_ref generation_ref_of(const struct generation *generation,
                                                      void (*on_unused)(struct refcount *))
{
    return (struct generation_ref){{1, on_unused},
                                   generation->number,
                                   &generation->pools_by_name,
                                   &generation->binds,
                                   &generation->url_pools_by_name};
}

void runtime_init(struct runtime *runtime, unsigned workers,
                  const struct wakeup_group *on_capacity);

/* No worker may be running. */
void runtime_finish(struct runtime *runtime);

/* Holds `config` and builds the next generation, which traffic cannot see yet. Returns NULL when
 * memory runs out. The caller either activates the generation, or releases its record and
 * sweeps. */
struct generation *runtime_build(struct runtime *runtime, struct config *config);

/* The two halves of runtime_build. The second builds the pickers, which can be slow, and the stats
 * may be read meanwhile. If it fails, release the generation's record and sweep. */
struct generation *runtime_begin_build(struct runtime *runtime, struct config *config);
bool runtime_finish_build(const struct runtime *runtime, struct generation *generation);

void runtime_activate(struct runtime *runtime, struct generation *generation, nanos now);

/* Frees what is no longer in use. Returns whether anything is left for a later sweep. */
bool runtime_sweep(struct runtime *runtime, nanos now);

/* Frees the caches and link tables that a sweep has left unused. It waits for their disks, and the
 * stats may be read meanwhile. */
void runtime_sweep_stores(struct runtime *runtime);
