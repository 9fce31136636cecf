#include "daemon/runtime/frontends.h"

#include <stdlib.h>

#include "daemon/runtime/passthroughs.h"
#include "proxy/http/handlers/cache/source.h"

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
static struct split *build_split(struct generation *generation,
                                 const struct route_config *route_config)
{
    struct arena *arena = &generation->arena;
    struct split *split = arena_allocate(arena, 1, sizeof *split);
    if (!split)
        return NULL;
    struct candidate candidates[MAX_SPLIT_POOLS];
    for (size_t i = 0; i < route_config->split.count; i++) {
        const struct split_entry *target = &route_config->split.items[i];
        split->pools[i] = &generation->pools.items[target->pool.index];
        candidates[i] = (struct candidate){.name = target->pool.name, .weight = target->weight};
    }
    const struct picker_kind *kind =
        route_config->split_key.kind == KEY_NONE ? &smooth_wrr_picker : &rendezvous_picker;
    split->picker = arena_adopt(
        arena, picker_build(kind, (struct candidates){candidates, route_config->split.count}),
        free);
    split->ticket = (uint32_t)random_seed();
    return split;
}

static struct route build_route(struct generation *generation,
                                const struct listener_config *listener,
                                const struct route_config *route_config)
{
    const struct reference *pool = route_config->redirect.pool.name ? &route_config->redirect.pool
                                   : route_config->pool.name || route_config->links.name
                                       ? &route_config->pool
                                       : &listener->pool;
    bool has_own_coding =
        route_config->section.is_present && route_config->http.compress != COMPRESS_INHERIT;
    uint64_t max_body =
        route_config->http.max_body ? route_config->http.max_body : listener->http.max_body;
    struct route route = {
        .config = route_config,
        .pool = pool->name ? &generation->pools.items[pool->index] : NULL,
        .split = route_config->split.count > 0 ? build_split(generation, route_config) : NULL,
        .needs_key = route_needs_key(listener, route_config),
        .max_body = max_body ? max_body : UINT64_MAX,
        .compresses = (has_own_coding ? route_config->http.compress : listener->http.compress) ==
                      COMPRESS_GZIP,
        .cache = route_config->cache.name.name
                     ? generation->caches.items[route_config->cache.name.index]
                     : NULL,
        .cache_source = cache_source_of(listener, route_config, pool->name),
    };
    if (ARENA_ARRAY(&generation->arena, route.limits,
                    listener->limits.count + route_config->limits.count)) {
        add_limits(generation, &listener->limits, &route.limits);
        add_limits(generation, &route_config->limits, &route.limits);
    }
    if (route_config->links.name) {
        route.links = generation->links.items[route_config->links.index];
        route.links_status = generation->config->links.items[route_config->links.index].status;
    }
    if (route_config->mirror.pool.name &&
        (route.mirror = arena_allocate(&generation->arena, 1, sizeof route)))
        *route.mirror =
            (struct route){route_config, &generation->pools.items[route_config->mirror.pool.index],
                           .max_body = UINT64_MAX};
    return route;
}

static bool build_binds(struct generation *generation, struct frontend *frontend)
{
    const struct listener_config *config = frontend->config;
    struct arena *arena = &generation->arena;
    frontend->binds = arena_allocate(arena, config->bind.count, sizeof *frontend->binds);
    if (!frontend->binds)
        return false;
    for (size_t i = 0; i < config->bind.count; i++) {
        struct bind *bind = &frontend->binds[i];
        struct address_text address = address_format(&config->bind.items[i].address);
        *bind = (struct bind){arena_copy(arena, slice_of(address.string)), frontend};
        if (!bind->address ||
            !table_put(&generation->binds.by_address, slice_of(bind->address), bind))
            return false;
    }
    return table_put(&generation->binds.by_listener, slice_of(config->section.name),
                     frontend->binds);
}

static bool is_protected(const struct route *route)
{
    const struct route_config *route_config = route->config;
    return route->needs_key || route_config->access.is_exclusive ||
           route_config->access.deny.all.count > 0 || route_config->respond.status >= 400 ||
           route_config->limits.count > 0;
}

static bool build_frontend(struct runtime *runtime, struct generation *generation,
                           struct frontend *frontend)
{
    static const struct route_config no_route;
    const struct listener_config *config = frontend->config;
    frontend->listener = listener_hold(&runtime->listeners, config->section.name, runtime->workers,
                                       runtime->on_capacity);
    frontend->default_route = build_route(generation, config, &no_route);
    frontend->routes =
        arena_allocate(&generation->arena, config->routes.count, sizeof(struct route));
    if (!frontend->listener || !frontend->routes)
        return false;
    bool routes_by_path = false;
    bool has_protected = is_protected(&frontend->default_route);
    for (size_t i = 0; i < config->routes.count; i++) {
        const struct route_config *route_config = &config->routes.items[i];
        frontend->routes[i] = build_route(generation, config, route_config);
        routes_by_path |= route_has_path_match(route_config);
        has_protected |= is_protected(&frontend->routes[i]);
    }
    frontend->protects_by_path = routes_by_path && has_protected;
    frontend->applications = &generation->applications;
    return build_binds(generation, frontend);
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
    table_free(&generation->binds.by_address);
    table_free(&generation->binds.by_listener);
}
