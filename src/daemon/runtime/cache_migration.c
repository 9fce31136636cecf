#include "daemon/runtime/cache_migration.h"

#include "base/hash.h"
#include "proxy/http/handlers/cache/source.h"

/* The first release's numbers for two kinds of field, which it hashed into a source. */
#define FIRST_KIND_OF_PROTO 12
#define FIRST_KIND_OF_HOST 13

static uint64_t hash_edits(const struct header_edits *edits, uint64_t id)
{
    ARRAY_EACH (field, edits->set)
        id = hash_seeded(field->value, hash_seeded(field->name, id));
    ARRAY_EACH (field, edits->add)
        id = hash_seeded(field->value, hash_seeded(field->name, id));
    return id;
}

/* Computes a route's source as the first release did. Cache files store the result, so it must not
 * change. */
static uint64_t first_source_of(const struct listener_config *listener, const struct route *route)
{
    const struct route_config *config = route->config;
    uint64_t id =
        hash_bytes(slice_of(config->split.count > 0 ? "" : route->pool->config->section.name));
    ARRAY_EACH (target, config->split)
        id ^= hash_bytes(slice_of(target->pool.name));
    id = hash_seeded(config->replace_prefix.to, hash_seeded(config->replace_prefix.from, id));
    return hash_edits(&config->http.request_headers,
                      hash_edits(&listener->http.request_headers, id));
}

/* The first release also hashed each X-Forwarded-Proto and X-Forwarded-Host that differed from the
 * URL, including those that edits add. `source` is the result of first_source_of. */
static uint64_t with_forwarded_edits(uint64_t source, const struct listener_config *listener,
                                     const struct route *route, const char *scheme,
                                     bool host_differs)
{
    const struct header_edits *first = &listener->http.request_headers;
    const struct header_edits *second = &route->config->http.request_headers;
    const header_edit_list *lists[] = {&first->set, &first->add, &second->set, &second->add};
    for (size_t i = 0; i < LENGTH_OF(lists); i++) {
        ARRAY_EACH (field, *lists[i]) {
            if (field->kind == FIELD_FORWARDED_PROTO && !slice_is_any_case(field->value, scheme))
                source = hash_seeded(field->value, source + FIRST_KIND_OF_PROTO);
            else if (field->kind == FIELD_FORWARDED_HOST && host_differs)
                source = hash_seeded(field->value, source + FIRST_KIND_OF_HOST);
        }
    }
    return source;
}

/* An object does not record which pool made it, and a pool with no share now may have had one. */
static bool may_mix_pools(const struct route *route)
{
    ARRAY_EACH (target, route->config->split) {
        if (target->weight == 0 || route->config->split_key.kind != KEY_NONE)
            return route->config->split.count > 1;
    }
    return false;
}

static bool may_depend_on_request(const struct route *route, const struct pool *pools)
{
    const struct listener_config *listener = route->frontend->config;
    return listener->trusted_proxies.count > 0 || listener->tls.client_ca.path ||
           route->needs_key || may_mix_pools(route) || cache_keys_by_local_address(route, pools);
}

/* Adds a migration for each source under which the route could have stored an object. */
static void add_route(const struct route *route, const struct pool *pools, struct text *out)
{
    const struct listener_config *listener = route->frontend->config;
    uint64_t plain = first_source_of(listener, route);
    uint64_t sources[] = {plain, with_forwarded_edits(plain, listener, route, "http", false),
                          with_forwarded_edits(plain, listener, route, "http", true),
                          with_forwarded_edits(plain, listener, route, "https", false),
                          with_forwarded_edits(plain, listener, route, "https", true)};
    bool is_safe = !may_depend_on_request(route, pools);
    for (size_t i = 0; i < LENGTH_OF(sources); i++) {
        struct source_migration migration = {sources[i], cache_source_of(route), is_safe};
        if (i == 0 || sources[i] != plain)
            text_add(out, (struct slice){(const char *)&migration, sizeof migration});
    }
}

void cache_list_migrations(const struct generation *generation, const struct cache *cache,
                           struct text *out)
{
    ARRAY_EACH (frontend, generation->frontends) {
        const struct listener_config *listener = frontend->config;
        for (size_t i = 0; i < listener->routes.count; i++) {
            const struct route *route = &frontend->routes[i];
            /* The first release had no outer routes, so it stored nothing with their edits. */
            if (route->cache == cache && route_forwards(route) &&
                !route_outer_options(route->config)->request_headers.section.is_present)
                add_route(route, generation->pools.items, out);
        }
    }
}
