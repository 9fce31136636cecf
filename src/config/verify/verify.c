#include "config/verify/verify.h"

#include "config/verify/paths.h"

#define MAX_BIND_ADDRESSES 4096

struct position position_of(const struct section *section, const char *key)
{
    const struct node *value = node_get(section->node, key);
    return (value ? value : section->node)->position;
}

void *find_or_insert(struct reader *reader, struct table *seen, const char *key, void *value)
{
    void *earlier = table_get(seen, slice_of(key));
    if (!earlier && !table_put(seen, slice_of(key), value))
        reader->arena->failed = true;
    return earlier;
}

static void verify_fallback(struct reader *reader, const struct config *config,
                            struct pool_config *pool)
{
    const struct pool_config *next = pool;
    for (size_t steps = 0; next->fallback_pool.name && steps < config->pools.count; steps++) {
        next = &config->pools.items[next->fallback_pool.index];
        if (next != pool)
            continue;
        report_error(reader->problems, pool->fallback_pool.node->position,
                     "fallback_pool leads in a circle back to '%s'; end the chain at a pool that "
                     "has none",
                     pool->section.name);
        pool->fallback_pool.name = NULL;
    }
}

static bool has_address(const struct address_config *address)
{
    return address->text && address->address.any.sa_family != AF_UNSPEC;
}

struct bound {
    const struct address_config *items[MAX_BIND_ADDRESSES];
    size_t count;
};

static void verify_bind(struct reader *reader, struct bound *bound,
                        const struct address_config *bind)
{
    if (!has_address(bind))
        return;
    for (size_t i = 0; i < bound->count; i++) {
        const struct address_config *earlier = bound->items[i];
        if (!address_overlaps(&bind->address, &earlier->address))
            continue;
        report_error(reader->problems, bind->node->position,
                     "duplicate address: %s is also taken by %s on line %u; listen on it once",
                     bind->text, earlier->text, earlier->node->position.line);
        return;
    }
    bound->items[bound->count++] = bind;
}

static void verify_binds(struct reader *reader, const struct config *config)
{
    struct bound bound = {.count = 0};
    struct address_config socket = {config->admin.socket,
                                    .node = node_get(config->admin.section.node, "socket")};
    if (socket.text && address_from_path(&socket.address, socket.text))
        verify_bind(reader, &bound, &socket);
    verify_bind(reader, &bound, &config->admin.http);
    ARRAY_EACH (listener, config->listeners) {
        ARRAY_EACH (bind, listener->bind) {
            if (bound.count == MAX_BIND_ADDRESSES) {
                report_error(reader->problems, position_of(&listener->section, "bind"),
                             "the file listens on more than %d addresses; use fewer",
                             MAX_BIND_ADDRESSES);
                return;
            }
            verify_bind(reader, &bound, bind);
        }
    }
}

/* A wildcard takes only this machine's addresses, of which loopback is the one known here. */
static bool leads_to(const struct address *backend, const struct address *bind)
{
    return address_is_loopback(backend) ? address_overlaps(bind, backend)
                                        : address_equal(bind, backend);
}

static void warn_of_loop(struct reader *reader, const struct listener_config *listener,
                         const struct pool_config *pool)
{
    ARRAY_EACH (bind, listener->bind) {
        ARRAY_EACH (backend, pool->backends) {
            if (has_address(bind) && has_address(&backend->address) &&
                leads_to(&backend->address.address, &bind->address))
                report_warning(reader->problems, backend->address.node->position,
                               "listener '%s' would connect to itself here; give the backend's "
                               "own address",
                               listener->section.name);
        }
    }
}

static void warn_of_http_keys(struct reader *reader, const struct config *config,
                              const struct listener_config *listener)
{
    const struct pool_config *pool = &config->pools.items[listener->pool.index];
    if (key_needs_http(&pool->hash_key) || pool->sticky.cookie)
        report_warning(reader->problems, listener->pool.node->position,
                       "pool '%s' places by part of an HTTP request, which this TCP listener "
                       "cannot see; add 'mode: http'",
                       pool->section.name);
    ARRAY_EACH (limit, listener->limits) {
        if (limit->name && key_needs_http(&config->limits.items[limit->index].key))
            report_warning(reader->problems, limit->node->position,
                           "limit '%s' counts by part of an HTTP request, so on this TCP listener "
                           "it counts by client address; add 'mode: http'",
                           limit->name);
    }
}

static bool is_keyed_by_server_name(const struct config *config, const struct reference *pool,
                                    const reference_list *limits)
{
    bool is_keyed = false;
    for (; pool->name; pool = &config->pools.items[pool->index].fallback_pool)
        is_keyed |= config->pools.items[pool->index].hash_key.kind == KEY_SNI;
    ARRAY_EACH (limit, *limits)
        is_keyed |= limit->name && config->limits.items[limit->index].key.kind == KEY_SNI;
    return is_keyed;
}

/* Only such a listener waits for a hello, since in some protocols the server speaks first. */
static bool needs_server_name(const struct config *config, const struct listener_config *listener)
{
    bool needs = is_keyed_by_server_name(config, &listener->pool, &listener->limits);
    ARRAY_EACH (route, listener->routes)
        needs |= route->match.rule.server_names.count > 0 ||
                 is_keyed_by_server_name(config, &route->pool, &route->limits);
    return needs;
}

static void verify_dns(struct reader *reader, const struct dns_config *dns)
{
    if (dns->min_ttl > dns->max_ttl)
        report_warning(reader->problems, position_of(&dns->section, "min_ttl"),
                       "min_ttl is over max_ttl, so every answer is kept for %s; raise max_ttl",
                       duration_format(dns->min_ttl).string);
}

void verify_config(struct reader *reader, struct config *config)
{
    resolve_references(reader, config);
    ARRAY_EACH (pool, config->pools) {
        verify_pool(reader, pool);
        verify_fallback(reader, config, pool);
    }
    ARRAY_EACH (limit, config->limits)
        verify_limit(reader, config, limit);
    verify_applications(reader, config);
    verify_redis(reader, &config->redis);
    verify_dns(reader, &config->dns);
    verify_binds(reader, config);
    ARRAY_EACH (listener, config->listeners) {
        verify_listener(reader, listener);
        listener->reads_server_name = listener->mode == MODE_TCP && !reader->problems->has_error &&
                                      needs_server_name(config, listener);
        if (listener->pool.name)
            warn_of_loop(reader, listener, &config->pools.items[listener->pool.index]);
        if (listener->pool.name && listener->mode == MODE_TCP && !reader->problems->has_error)
            warn_of_http_keys(reader, config, listener);
    }
    verify_caches_and_links(reader, config);
    verify_paths(reader, config);
    warn_of_open_pools(reader, config);
    if (config->listeners.count == 0 && reader->purpose == CONFIG_TO_SERVE &&
        !reader->problems->has_error)
        report_error(reader->problems, position_of(&config->section, "listeners"),
                     "the file has no listeners; add one, such as 'listeners: {web: {bind: "
                     "127.0.0.1:8080, pool: app}}'");
}
