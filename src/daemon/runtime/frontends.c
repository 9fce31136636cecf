#include "daemon/runtime/frontends.h"

#include "daemon/runtime/passthroughs.h"
#include "daemon/runtime/route_states.h"
#include "proxy/http/pipeline.h"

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

/* Only counts them if the route has no list yet. */
static void add_fastcgi_pools(const struct config *config, const struct reference *next,
                              struct route *route)
{
    for (; next->name; next = &config->pools.items[next->index].fallback_pool) {
        const struct pool_config *pool = &config->pools.items[next->index];
        if (pool->protocol == PROTOCOL_FASTCGI && route->fastcgi.items)
            route->fastcgi.items[route->fastcgi.count] = &pool->fastcgi;
        route->fastcgi.count += pool->protocol == PROTOCOL_FASTCGI;
    }
}

static void list_fastcgi_pools(const struct config *config, const struct reference *pool,
                               struct route *route)
{
    if (route->config->split.count == 0)
        add_fastcgi_pools(config, pool, route);
    ARRAY_EACH (entry, route->config->split)
        add_fastcgi_pools(config, &entry->pool, route);
}

static struct route build_route(struct generation *generation, const struct frontend *frontend,
                                const struct route_config *config)
{
    const struct listener_config *listener = frontend->config;
    const struct reference *pool = route_inherits_pool(config) ? &listener->pool : &config->pool;
    const struct auth_choice *auth = route_auth(listener, config);
    struct route route = {
        .config = config,
        .frontend = frontend,
        .pool = pool->name ? &generation->pools.items[pool->index] : NULL,
        .cache =
            config->cache.name.name ? generation->caches.items[config->cache.name.index] : NULL,
        .needs_key = auth->kind == AUTH_API_KEY,
        .authenticator =
            auth->kind == AUTH_NAMED ? &generation->authenticators.items[auth->entry.index] : NULL,
    };
    if (ARENA_ARRAY(&generation->arena, route.limits,
                    listener->limits.count + config->limits.count)) {
        add_limits(generation, &listener->limits, &route.limits);
        add_limits(generation, &config->limits, &route.limits);
    }
    list_fastcgi_pools(generation->config, pool, &route);
    if (route.fastcgi.count > 0) {
        route.fastcgi.items = arena_allocate(&generation->arena, route.fastcgi.count,
                                             sizeof(const struct fastcgi_config *));
        route.fastcgi.count = 0;
        list_fastcgi_pools(generation->config, pool, &route);
    }
    return route;
}

static bool compile_pipelines(const struct generation *generation, struct frontend *frontend)
{
    struct generation_parts parts = {generation->number, generation->config,
                                     generation->pools.items, generation->links.items};
    struct route *route = &frontend->default_route;
    route->pipeline = pipeline_compile(route, &parts, &all_stages);
    /* Backwards, since an outer route follows the inner routes that inherit from it. */
    for (size_t i = frontend->config->routes.count; route->pipeline && i > 0; i--) {
        route = &frontend->routes[i - 1];
        route->pipeline = pipeline_compile(route, &parts, &all_stages);
    }
    return route->pipeline != NULL;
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
    return route->needs_key || route->authenticator || access_has_rules(&route_config->access) ||
           route_config->respond.status >= 400 || route_config->limits.count > 0;
}

static bool build_frontend(struct runtime *runtime, struct generation *generation,
                           struct frontend *frontend)
{
    static const struct route_config no_route;
    const struct listener_config *config = frontend->config;
    frontend->listener = listener_hold(&runtime->listeners, config->section.name, runtime->workers,
                                       runtime->on_capacity);
    frontend->default_route = build_route(generation, frontend, &no_route);
    frontend->routes =
        arena_allocate(&generation->arena, config->routes.count, sizeof(struct route));
    if (!frontend->listener || !frontend->routes)
        return false;
    bool routes_by_path = false;
    bool has_protected = is_protected(&frontend->default_route);
    frontend->authenticates = frontend->default_route.authenticator != NULL;
    for (size_t i = 0; i < config->routes.count; i++) {
        const struct route_config *route_config = &config->routes.items[i];
        frontend->routes[i] = build_route(generation, frontend, route_config);
        routes_by_path |= route_has_path_match(route_config);
        frontend->protects_by_method |=
            route_config->match.rule.methods.count > 0 && is_protected(&frontend->routes[i]);
        has_protected |= is_protected(&frontend->routes[i]);
        frontend->authenticates |= frontend->routes[i].authenticator != NULL;
    }
    frontend->protects_by_path = routes_by_path && has_protected;
    frontend->applications = &generation->applications;
    return route_states_attach(frontend) && build_binds(generation, frontend) &&
           (config->mode != MODE_HTTP || compile_pipelines(generation, frontend));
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
        pipeline_release(frontend->default_route.pipeline);
        for (size_t i = 0; frontend->routes && i < frontend->config->routes.count; i++)
            pipeline_release(frontend->routes[i].pipeline);
        route_states_detach(frontend);
    }
    table_free(&generation->binds.by_address);
    table_free(&generation->binds.by_listener);
}
