#include "daemon/runtime/runtime.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/events.h"
#include "base/hash.h"
#include "daemon/runtime/frontends.h"
#include "upstream/discovery/backend_list.h"
#include "upstream/pool/cookie.h"

static void finish_generation(struct record *record)
{
    struct generation *generation = (struct generation *)record;
    frontends_finish(generation);
    applications_finish(&generation->applications);
    ARRAY_EACH (pool, generation->pools)
        pool_retire(pool);
    ARRAY_EACH (pool, generation->pools)
        pool_finish(pool);
    ARRAY_EACH (each, generation->url_pools) {
        pool_retire(&each->pool);
        pool_finish(&each->pool);
    }
    ARRAY_EACH (limit, generation->limits) {
        if (limit->state)
            record_release(&limit->state->record);
    }
    ARRAY_EACH (cache, generation->caches) {
        if (*cache)
            record_release(&(*cache)->record);
    }
    ARRAY_EACH (table, generation->links)
        record_release(&(*table)->record);
    table_free(&generation->pools_by_name);
    table_free(&generation->url_pools_by_name);
    arena_free(&generation->arena);
    config_release(generation->config);
}

void runtime_init(struct runtime *runtime, unsigned workers, const struct wakeup_group *on_capacity)
{
    *runtime = (struct runtime){.workers = workers, .on_capacity = on_capacity};
    registry_init(&runtime->generations, sizeof(struct generation), finish_generation);
    discovery_init(&runtime->discovery);
    overrides_init(&runtime->overrides);
    listeners_init(&runtime->listeners);
    pool_states_init(&runtime->pools);
    pool_states_init(&runtime->url_pools);
    limit_states_init(&runtime->limits);
    application_states_init(&runtime->applications);
    auth_states_init(&runtime->auth_states);
    caches_init(&runtime->caches);
    link_tables_init(&runtime->links);
}

void runtime_finish(struct runtime *runtime)
{
    if (runtime->current)
        record_release(&runtime->current->record);
    registry_free(&runtime->generations);
    pool_states_sweep(&runtime->pools);
    registry_free(&runtime->pools);
    pool_states_sweep(&runtime->url_pools);
    registry_free(&runtime->url_pools);
    discovery_finish(&runtime->discovery);
    overrides_free(&runtime->overrides);
    registry_free(&runtime->listeners);
    registry_free(&runtime->limits);
    registry_free(&runtime->applications);
    registry_free(&runtime->auth_states);
    registry_free(&runtime->caches);
    registry_free(&runtime->links);
}

#define ALLOCATE_LIKE(array, model, generation)                                                  \
    ((array).items = arena_allocate(&(generation)->arena, (model).count, sizeof *(array).items), \
     (array).count = (array).items ? (model).count : 0, (array).items != NULL)

static bool build_limits(struct runtime *runtime, struct generation *generation)
{
    struct config *config = generation->config;
    bool ok = ALLOCATE_LIKE(generation->limits, config->limits, generation);
    for (size_t i = 0; ok && i < config->limits.count; i++)
        ok = limit_init(&generation->limits.items[i], &config->limits.items[i], &runtime->limits,
                        runtime->workers);
    return ok;
}

/* If Redis's name has several addresses, the lowest is used, so that every daemon picks the same
 * one. */
static bool locate_redis(const struct runtime *runtime, struct generation *generation)
{
    const struct config *config = generation->config;
    if (!config_uses_redis(config))
        return true;
    struct redis_config *redis = generation->redis = arena_take(&generation->arena, sizeof *redis);
    if (!redis)
        return false;
    *redis = config->redis;
    ARRAY_EACH (limit, config->limits) {
        if (limit->shared)
            redis->limits_id += hash_seeded(slice_of(limit->section.name),
                                            hash_bytes(slice_of(limit->algorithm->name)));
    }
    if (!redis->address.host)
        return true;
    const struct dns_name *name = discovery_find(&runtime->discovery, redis->address.host);
    if (name && name->records.count > 0)
        redis->address.address = address_of(&name->records.items[0].ip, redis->address.port);
    else
        redis->unresolved = ARENA_JOIN(&generation->arena, SLICE("cannot resolve its name: "),
                                       slice_of(discovery_error(name)))
                                .data;
    return !generation->arena.failed;
}

static bool locate_collector(const struct runtime *runtime, struct generation *generation)
{
    const struct config *config = generation->config;
    const struct address_config *address = &config->tracing.otlp.address;
    if (!config->tracing.section.is_present)
        return true;
    struct collector *collector = generation->collector =
        arena_take(&generation->arena, sizeof *collector);
    if (!collector)
        return false;
    *collector = (struct collector){&generation->record, &config->tracing,
                                    .hidden_names = config->access_log.hide};

    const struct dns_name *name =
        address->host ? discovery_find(&runtime->discovery, address->host) : NULL;
    if (!ARENA_ARRAY(&generation->arena, collector->addresses,
                     1 + (name ? name->records.count : 0)))
        return false;
    if (!address->host)
        collector->addresses.items[collector->addresses.count++] = address->address;
    for (size_t i = 0; name && i < name->records.count; i++)
        collector->addresses.items[collector->addresses.count++] =
            address_of(&name->records.items[i].ip, address->port);
    return true;
}

static bool hold_caches(struct runtime *runtime, struct generation *generation)
{
    const struct config *config = generation->config;
    generation->caches.items =
        arena_allocate(&generation->arena, config->caches.count, sizeof(struct cache *));
    bool ok = generation->caches.items != NULL;
    for (size_t i = 0; ok && i < config->caches.count; i++) {
        struct cache *cache =
            cache_hold(&runtime->caches, config->caches.items[i].section.name, runtime->workers);
        generation->caches.items[generation->caches.count++] = cache;
        ok = cache != NULL;
    }
    return ok;
}

static bool hold_links(struct runtime *runtime, struct generation *generation)
{
    const struct config *config = generation->config;
    generation->links.items =
        arena_allocate(&generation->arena, config->links.count, sizeof(struct link_table *));
    if (!generation->links.items)
        return false;
    ARRAY_EACH (links, config->links) {
        struct link_table *table = link_table_hold(&runtime->links, links->file, runtime->workers);
        if (!table)
            return false;
        generation->links.items[generation->links.count++] = table;
    }
    return true;
}

static bool build_pools(struct runtime *runtime, struct generation *generation)
{
    struct config *config = generation->config;
    bool ok = ALLOCATE_LIKE(generation->pools, config->pools, generation);
    for (size_t i = 0; ok && i < config->pools.count; i++) {
        struct pool *pool = &generation->pools.items[i];
        const struct pool_config *declared = backend_list_build(
            &config->pools.items[i], &runtime->discovery, runtime->assumes_names_resolve,
            &runtime->overrides, &generation->arena);
        ok = declared && pool_init(pool, declared, &runtime->pools, runtime->workers);
        ok = ok && table_put(&generation->pools_by_name, slice_of(declared->section.name), pool);
        if (ok && declared->fallback_pool.name)
            pool->fallback = &generation->pools.items[declared->fallback_pool.index];
    }
    return ok && cookies_assign_names(generation->pools.items, generation->pools.count);
}

static bool build_url_pool(struct runtime *runtime, struct generation *generation,
                           const struct url_pool_config *config)
{
    const char *host = config->url->address.host;
    const struct dns_name *name = host ? discovery_find(&runtime->discovery, host) : NULL;
    struct url_pool *built = &generation->url_pools.items[generation->url_pools.count++];
    built->url = config->url;
    built->awaits_lookup = name && name->records.count == 0 && name->error[0] == '\0';

    struct overrides none;
    overrides_init(&none);
    const struct pool_config *resolved =
        backend_list_build(&config->pool, &runtime->discovery, false, &none, &generation->arena);
    if (!resolved || !pool_init(&built->pool, resolved, &runtime->url_pools, runtime->workers))
        return false;
    built->pool.state->is_for_url = true;
    return pool_build_tiers(&built->pool, runtime->subset_seed) &&
           table_put(&generation->url_pools_by_name, slice_of(resolved->section.name), built);
}

static bool build_url_pools(struct runtime *runtime, struct generation *generation)
{
    const struct url_pool_config *first = generation->config->url_pools;
    size_t count = 0;
    for (const struct url_pool_config *each = first; each; each = each->next)
        count++;
    bool ok = ARENA_ARRAY(&generation->arena, generation->url_pools, count);
    for (const struct url_pool_config *each = first; ok && each; each = each->next)
        ok = build_url_pool(runtime, generation, each);
    return ok;
}

static bool build_authenticators(struct runtime *runtime, struct generation *generation)
{
    struct auth_builder builder = {generation->number, generation->pools.items, &generation->arena};
    return authenticators_build(&generation->authenticators, generation->config, &builder,
                                &generation->record, &runtime->auth_states, runtime->workers);
}

struct generation *runtime_begin_build(struct runtime *runtime, struct config *config)
{
    uint64_t number = runtime->current ? runtime->current->number + 1 : 1;
    char name[24];
    snprintf(name, sizeof name, "%" PRIu64, number);
    struct generation *generation = registry_hold(&runtime->generations, name, NULL, NULL);
    if (!generation)
        return NULL;
    config->refs++;
    generation->number = number;
    generation->config = config;
    if (build_limits(runtime, generation) && build_pools(runtime, generation) &&
        build_url_pools(runtime, generation) && locate_redis(runtime, generation) &&
        locate_collector(runtime, generation) && hold_caches(runtime, generation) &&
        hold_links(runtime, generation) &&
        applications_build(&generation->applications, config, &generation->arena,
                           &generation->limits, &runtime->applications, runtime->workers) &&
        build_authenticators(runtime, generation) && frontends_build(runtime, generation))
        return generation;
    record_release(&generation->record);
    registry_sweep(&runtime->generations);
    return NULL;
}

bool runtime_finish_build(const struct runtime *runtime, struct generation *generation)
{
    ARRAY_EACH (pool, generation->pools) {
        if (!pool_build_tiers(pool, runtime->subset_seed))
            return false;
    }
    return true;
}

struct generation *runtime_build(struct runtime *runtime, struct config *config)
{
    struct generation *generation = runtime_begin_build(runtime, config);
    if (!generation || runtime_finish_build(runtime, generation))
        return generation;
    record_release(&generation->record);
    registry_sweep(&runtime->generations);
    return NULL;
}

static bool may_still_apply(const struct generation *generation, const struct override *override)
{
    const struct pool *pool = table_get(&generation->pools_by_name, slice_of(override->pool));
    if (!pool)
        return false;
    ARRAY_EACH (entry, generation->config->pools.items[pool - generation->pools.items].backends) {
        if (backend_name_is_possible(entry, override->backend))
            return true;
    }
    return false;
}

static void drop_stale_overrides(struct runtime *runtime, const struct generation *generation)
{
    LIST_EACH (node, &runtime->overrides.all) {
        const struct override *override = CONTAINER_OF(node, struct override, link);
        if (!may_still_apply(generation, override))
            overrides_set(&runtime->overrides, override->pool, override->backend,
                          ADMIN_STATE_ENABLED, WEIGHT_AS_IN_FILE);
    }
}

void runtime_activate(struct runtime *runtime, struct generation *generation, nanos now)
{
    ARRAY_EACH (limit, generation->limits)
        limit_activate(limit, now);
    ARRAY_EACH (pool, generation->pools)
        pool_activate(pool, generation->number, now);
    ARRAY_EACH (each, generation->url_pools)
        pool_activate(&each->pool, generation->number, now);
    ARRAY_EACH (frontend, generation->frontends) {
        frontend->listener->conn_cap.max = frontend->config->max_connections;
        frontend->listener->max_per_client = frontend->config->max_connections_per_client;
        frontend->listener->listed_in = generation->number;
    }
    if (!runtime->current || runtime->current->config != generation->config) {
        runtime->files_applied++;
        drop_stale_overrides(runtime, generation);
    }
    if (runtime->current)
        record_release(&runtime->current->record);
    runtime->current = generation;
}

/* Returns whether the pool has any backend that is no longer listed. */
static bool mark_removed_backends(const struct pool_state *pool, uint64_t generation, nanos now)
{
    bool has_any = false;
    pool_state_sum_active(pool);
    LIST_EACH (node, &pool->backends.records) {
        struct backend_state *backend = RECORD_AT(node, struct backend_state);
        if (backend->listed_in == generation)
            continue;
        unsigned active = backend->active;
        if (backend->removed_at == 0 && active > 0)
            log_event(LOG_INFO, ABOUT(EVENT_BACKEND, pool->record.name, backend->record.name),
                      "backend %s/%s is draining: gone from the file or DNS, with %u in flight",
                      pool->record.name, backend->record.name, active);
        if (backend->removed_at == 0)
            backend->removed_at = now;
        has_any = true;
    }
    return has_any;
}

bool runtime_sweep(struct runtime *runtime, nanos now)
{
    registry_sweep(&runtime->generations);
    registry_sweep(&runtime->listeners);
    registry_sweep(&runtime->limits);
    registry_sweep(&runtime->applications);
    registry_sweep(&runtime->auth_states);
    pool_states_sweep(&runtime->pools);
    pool_states_sweep(&runtime->url_pools);

    const struct generation *current = runtime->current;
    if (!current)
        return false;
    bool has_leftovers = runtime->generations.by_name.count > 1 ||
                         runtime->caches.by_name.count > current->caches.count ||
                         runtime->links.by_name.count > current->links.count ||
                         runtime->limits.by_name.count > current->limits.count ||
                         runtime->applications.by_name.count > current->applications.count ||
                         runtime->listeners.by_name.count > current->frontends.count;
    ARRAY_EACH (frontend, current->frontends) {
        struct registry *routes = &frontend->listener->routes;
        registry_sweep(routes);
        has_leftovers |= routes->by_name.count > frontend->config->routes.count + 1;
    }
    LIST_EACH (node, &runtime->pools.records)
        has_leftovers |=
            mark_removed_backends(RECORD_AT(node, struct pool_state), current->number, now);
    return has_leftovers;
}

void runtime_sweep_stores(struct runtime *runtime)
{
    registry_sweep(&runtime->caches);
    registry_sweep(&runtime->links);
}
