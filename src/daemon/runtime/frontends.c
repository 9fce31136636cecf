#include "daemon/runtime/frontends.h"

#include <stdlib.h>

#include "daemon/runtime/cache_source.h"
#include "daemon/runtime/passthroughs.h"

static void add_limits(const struct generation *generation, const reference_list *named,
                       limit_list *limits)
{
    ARRAY_EACH (reference, *named) {
        const struct limit *limit = &generation->limits.items[reference->index];
        bool is_new = true;
        ARRAY_EACH (earlier, *limits)
            is_new &= earlier->state != limit->state;
        if (is_new)
            limits->items[limits->count++] = *limit;
    }
}

/* The rotation starts anywhere, so that frequent reloads favour no pool. */
static struct split *build_split(struct generation *generation, const struct route_config *route)
{
    struct arena *arena = &generation->arena;
    struct split *split = arena_allocate(arena, 1, sizeof *split);
    if (!split)
        return NULL;
    struct candidate candidates[MOST_SPLIT_POOLS];
    for (size_t i = 0; i < route->split.count; i++) {
        const struct split_share *share = &route->split.items[i];
        split->pools[i] = &generation->pools.items[share->pool.index];
        candidates[i] = (struct candidate){.name = share->pool.name, .weight = share->weight};
    }
    const struct picker_kind *kind =
        route->split_key.kind == KEY_NONE ? &smooth_wrr_picker : &rendezvous_picker;
    split->picker = arena_adopt(
        arena, picker_build(kind, (struct candidates){candidates, route->split.count}), free);
    split->ticket = (uint32_t)random_seed();
    return split;
}

static struct plan build_plan(struct generation *generation, const struct listener_config *listener,
                              const struct route_config *route)
{
    const struct reference *pool = route->redirect.pool.name               ? &route->redirect.pool
                                   : route->pool.name || route->links.name ? &route->pool
                                                                           : &listener->pool;
    bool has_own_coding = route->section.is_present && route->http.compress != COMPRESS_INHERIT;
    uint64_t max_body = route->http.max_body ? route->http.max_body : listener->http.max_body;
    struct plan plan = {
        .route = route,
        .pool = pool->name ? &generation->pools.items[pool->index] : NULL,
        .split = route->split.count > 0 ? build_split(generation, route) : NULL,
        .needs_key = route_needs_key(listener, route),
        .max_body = max_body ? max_body : UINT64_MAX,
        .compresses =
            (has_own_coding ? route->http.compress : listener->http.compress) == COMPRESS_GZIP,
        .cache = route->cache.name.name ? generation->caches.items[route->cache.name.index] : NULL,
        .cache_source = cache_source_of(listener, route, pool->name),
    };
    if (ARENA_ARRAY(&generation->arena, plan.limits,
                    listener->limits.count + route->limits.count)) {
        add_limits(generation, &listener->limits, &plan.limits);
        add_limits(generation, &route->limits, &plan.limits);
    }
    if (route->links.name) {
        plan.links = generation->links.items[route->links.index];
        plan.links_status = generation->config->links.items[route->links.index].status;
    }
    if (route->mirror.pool.name &&
        (plan.mirror = arena_allocate(&generation->arena, 1, sizeof plan)))
        *plan.mirror = (struct plan){route, &generation->pools.items[route->mirror.pool.index],
                                     .max_body = UINT64_MAX};
    return plan;
}

static bool build_doors(struct generation *generation, struct frontend *frontend)
{
    const struct listener_config *config = frontend->config;
    struct arena *arena = &generation->arena;
    frontend->doors = arena_allocate(arena, config->bind.count, sizeof *frontend->doors);
    if (!frontend->doors)
        return false;
    for (size_t i = 0; i < config->bind.count; i++) {
        struct door *door = &frontend->doors[i];
        struct address_text address = address_format(&config->bind.items[i].address);
        *door = (struct door){arena_copy(arena, slice_of(address.string)), frontend};
        if (!door->address ||
            !table_put(&generation->doors.by_address, slice_of(door->address), door))
            return false;
    }
    return table_put(&generation->doors.by_listener, slice_of(config->section.name),
                     frontend->doors);
}

static bool has_guard(const struct plan *plan)
{
    const struct route_config *route = plan->route;
    return plan->needs_key || route->access.is_exclusive || route->access.deny.all.count > 0 ||
           route->respond.status >= 400 || route->limits.count > 0;
}

static bool build_frontend(struct runtime *runtime, struct generation *generation,
                           struct frontend *frontend)
{
    static const struct route_config no_route;
    const struct listener_config *config = frontend->config;
    frontend->listener = listener_hold(&runtime->listeners, config->section.name, runtime->workers,
                                       runtime->on_room);
    frontend->plan = build_plan(generation, config, &no_route);
    frontend->routes =
        arena_allocate(&generation->arena, config->routes.count, sizeof(struct plan));
    if (!frontend->listener || !frontend->routes)
        return false;
    bool routes_by_path = false;
    bool has_guards = has_guard(&frontend->plan);
    for (size_t i = 0; i < config->routes.count; i++) {
        const struct route_config *route = &config->routes.items[i];
        frontend->routes[i] = build_plan(generation, config, route);
        routes_by_path |= route_asks_for_path(route);
        has_guards |= has_guard(&frontend->routes[i]);
    }
    frontend->guards_by_path = routes_by_path && has_guards;
    frontend->applications = &generation->applications;
    return build_doors(generation, frontend);
}

bool frontends_build(struct runtime *runtime, struct generation *generation)
{
    struct config *config = generation->config;
    if (!ARENA_ARRAY(&generation->arena, generation->frontends, config->listeners.count))
        return false;
    ARRAY_EACH (listener, config->listeners) {
        struct frontend *frontend = &generation->frontends.items[generation->frontends.count++];
        frontend->config = listener;
        if (!build_frontend(runtime, generation, frontend))
            return false;
    }
    return passthroughs_find(generation) && !generation->arena.failed;
}

void frontends_finish(struct generation *generation)
{
    ARRAY_EACH (frontend, generation->frontends) {
        if (frontend->listener)
            record_release(&frontend->listener->record);
    }
    table_free(&generation->doors.by_address);
    table_free(&generation->doors.by_listener);
}
