#include "proxy/http/handlers/cache/source.h"

#include "base/hash.h"

/* Hashes a value together with the name of its role, so that equal values of different settings
 * give different hashes. */
static uint64_t hash_setting(const char *role, struct slice value, uint64_t id)
{
    return hash_seeded(value, hash_seeded(slice_of(role), id));
}

static uint64_t hash_edit(const char *role, const struct header_edit *edit, uint64_t id)
{
    return hash_setting(edit->template ? "template" : "value", edit->value,
                        hash_setting(role, edit->name, id));
}

static uint64_t hash_edits(const struct header_edits *edits, uint64_t id)
{
    if (edits->remove.count + edits->set.count + edits->add.count == 0)
        return id;
    id = hash_seeded(slice_of("edits"), id);
    ARRAY_EACH (name, edits->remove)
        id = hash_setting("remove", *name, id);
    ARRAY_EACH (edit, edits->set)
        id = hash_edit("set", edit, id);
    ARRAY_EACH (edit, edits->add)
        id = hash_edit("add", edit, id);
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

static uint64_t hash_fastcgi(const struct fastcgi_config *fastcgi)
{
    uint64_t id = hash_setting("root", fastcgi->root, fastcgi->path_info);
    id = hash_setting("index", fastcgi->index, hash_setting("script", fastcgi->script, id));
    ARRAY_EACH (extension, fastcgi->extensions)
        id = hash_setting("extension", *extension, id);
    ARRAY_EACH (folder, fastcgi->folders)
        id = hash_setting("folder", *folder, id);
    ARRAY_EACH (param, fastcgi->params)
        id = hash_setting("value", param->value, hash_setting("param", param->name, id));
    return id;
}

uint64_t cache_source_of(const struct route *route)
{
    const struct route_config *config = route->config;
    uint64_t id = hash_pools(config, route->pool ? route->pool->config->section.name : "");
    ARRAY_EACH (fastcgi, route->fastcgi)
        id += hash_fastcgi(*fastcgi);
    id = hash_setting("from", config->replace_prefix.from, id);
    id = hash_setting("to", config->replace_prefix.to, id);
    if (config->replace_prefix.responses) /* the backend gets X-Forwarded-Prefix */
        id = hash_seeded(slice_of("responses"), id);
    if (route->needs_key) /* the API key is removed from the request */
        id = hash_seeded(slice_of("auth"), id);
    if (config->cache.set_cookie) /* other routes must not serve the cookies that this one stores */
        id = hash_seeded(slice_of("set_cookie"), id);
    id = hash_edits(&route->frontend->config->http.request_headers, id);
    id = hash_edits(&route_outer_options(config)->request_headers, id);
    return hash_edits(&config->http.request_headers, id);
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

/* These name the client or the request, as the headers that every backend gets do. Like those, they
 * split the cache only if the response's Vary says so. */
static bool only_identifies(const struct value *value)
{
    if (value->kind != VALUE_HEADER)
        return value->kind == VALUE_CLIENT_IP || value->kind == VALUE_CLIENT_PORT ||
               value->kind == VALUE_ID;
    return slice_is_any_case(value->name, "X-Forwarded-For") ||
           slice_is_any_case(value->name, "X-Real-IP") ||
           slice_is_any_case(value->name, "X-Request-Id");
}

static void add_values_of(const struct template *template, value_list *values, struct arena *arena)
{
    for (size_t i = 0; template && i < template->parts.count; i++) {
        const struct value *value = &template->parts.items[i].value;
        if (value->kind == VALUE_NONE || only_identifies(value))
            continue;
        if (values->items)
            values->items[values->count] =
                (struct value){value->kind, ARENA_JOIN(arena, value->name)};
        values->count++;
    }
}

static void add_keyed_values(const struct header_edits *edits, value_list *values,
                             struct arena *arena)
{
    ARRAY_EACH (edit, edits->set)
        add_values_of(edit->template, values, arena);
    ARRAY_EACH (edit, edits->add)
        add_values_of(edit->template, values, arena);
}

/* Only counts the values if the list has no items. */
static void list_keyed_values(const struct route *route, value_list *values, struct arena *arena)
{
    add_keyed_values(&route->frontend->config->http.request_headers, values, arena);
    add_keyed_values(&route_outer_options(route->config)->request_headers, values, arena);
    add_keyed_values(&route->config->http.request_headers, values, arena);
    ARRAY_EACH (fastcgi, route->fastcgi) {
        ARRAY_EACH (param, (*fastcgi)->params)
            add_values_of(param->template, values, arena);
    }
}

value_list cache_keyed_values(const struct route *route, struct arena *arena)
{
    value_list counted = {0};
    value_list values = {0};
    list_keyed_values(route, &counted, arena);
    if (counted.count > 0 && ARENA_ARRAY(arena, values, counted.count))
        list_keyed_values(route, &values, arena);
    return values;
}
