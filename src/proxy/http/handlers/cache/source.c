#include "proxy/http/handlers/cache/source.h"

#include "base/hash.h"

/* Hashes a value together with the name of its role, so that equal values of different settings
 * give different hashes. */
static uint64_t hash_setting(const char *role, struct slice value, uint64_t id)
{
    return hash_seeded(value, hash_seeded(slice_of(role), id));
}

static uint64_t hash_edits(const struct header_edits *edits, uint64_t id)
{
    if (edits->remove.count + edits->set.count + edits->add.count == 0)
        return id;
    id = hash_seeded(slice_of("edits"), id);
    ARRAY_EACH (name, edits->remove)
        id = hash_setting("remove", *name, id);
    ARRAY_EACH (field, edits->set)
        id = hash_setting("value", field->value, hash_setting("set", field->name, id));
    ARRAY_EACH (field, edits->add)
        id = hash_setting("value", field->value, hash_setting("add", field->name, id));
    return id;
}

/* Hashes the set of pools that the route sends to. The order and weights of a split are ignored,
 * except that a pool of weight 0 is left out. */
static uint64_t hash_pools(const struct route_config *route, const char *pool)
{
    if (route->split.count == 0)
        return hash_setting("pool", slice_of(pool), 0);
    uint64_t id = 0;
    ARRAY_EACH (target, route->split)
        id += target->weight > 0 ? hash_setting("pool", slice_of(target->pool.name), 0) : 0;
    return id;
}

uint64_t cache_source_of(const struct route *route)
{
    const struct route_config *config = route->config;
    uint64_t id = hash_pools(config, route->pool ? route->pool->config->section.name : "");
    id = hash_setting("from", config->replace_prefix.from, id);
    id = hash_setting("to", config->replace_prefix.to, id);
    if (route->needs_key) /* the API key is removed from the request */
        id = hash_seeded(slice_of("auth"), id);
    if (config->cache.set_cookie) /* other routes must not serve the cookies that this one stores */
        id = hash_seeded(slice_of("set_cookie"), id);
    return hash_edits(&config->http.request_headers,
                      hash_edits(&route->frontend->config->http.request_headers, id));
}

bool cache_keys_by_local_address(const struct route *route, const struct pool *pools)
{
    if (route->config->split.count == 0)
        return route->pool->config->send_proxy_protocol != PROXY_OFF;
    ARRAY_EACH (entry, route->config->split) {
        if (pools[entry->pool.index].config->send_proxy_protocol != PROXY_OFF)
            return true;
    }
    return false;
}
