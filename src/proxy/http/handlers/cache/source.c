#include "proxy/http/handlers/cache/source.h"

#include "base/hash.h"

/* Every value is hashed with a word for its role, so that no two settings can pass for each
 * other. */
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

/* The order and the weights of a split do not count, but a pool with no share is not in it. */
static uint64_t hash_pools(const struct route_config *route, const char *pool)
{
    if (route->split.count == 0)
        return hash_setting("pool", slice_of(pool ? pool : ""), 0);
    uint64_t id = 0;
    ARRAY_EACH (target, route->split)
        id += target->weight > 0 ? hash_setting("pool", slice_of(target->pool.name), 0) : 0;
    return id;
}

uint64_t cache_source_of(const struct listener_config *listener, const struct route_config *route,
                         const char *pool)
{
    uint64_t id = hash_pools(route, pool);
    id = hash_setting("from", route->replace_prefix.from, id);
    id = hash_setting("to", route->replace_prefix.to, id);
    if (route_needs_key(listener, route)) /* the key is then taken out of the request */
        id = hash_seeded(slice_of("auth"), id);
    if (route->cache.set_cookie) /* other routes must not hand out the cookies that it stores */
        id = hash_seeded(slice_of("set_cookie"), id);
    return hash_edits(&route->http.request_headers,
                      hash_edits(&listener->http.request_headers, id));
}
