#include "config/verify/verify.h"

#include "base/address_index.h"
#include "config/verify/files.h"
#include "config/verify/logs.h"
#include "config/verify/nested.h"
#include "config/verify/paths.h"

#define MAX_BIND_ADDRESSES 4096
#define NO_POOL SIZE_MAX

/* What is known about a pool, kept so that it is computed once however many listeners use the
 * pool. */
struct pool_facts {
    const struct pool_config *reached_from; /* the first pool whose fallbacks lead here */
    bool starts_cycle; /* this pool is the first in the file of a cycle of fallbacks */
    /* Whether the pool or one of its fallbacks hashes the server name. */
    enum {
        SNI_UNKNOWN,
        SNI_UNUSED,
        SNI_USED
    } server_name;
    struct address_index backends; /* filled on first use by a listener */
};

static size_t fallback_of(const struct config *config, size_t pool)
{
    const struct reference *fallback = &config->pools.items[pool].fallback_pool;
    return fallback->name ? fallback->index : NO_POOL;
}

static void find_fallback_cycles(const struct config *config, struct pool_facts *facts)
{
    ARRAY_EACH (start, config->pools) {
        size_t at = start - config->pools.items;
        for (; at != NO_POOL && !facts[at].reached_from; at = fallback_of(config, at))
            facts[at].reached_from = start;
        if (at == NO_POOL || facts[at].reached_from != start)
            continue;
        size_t first = at;
        for (size_t next = fallback_of(config, at); next != at; next = fallback_of(config, next))
            first = MIN(first, next);
        facts[first].starts_cycle = true;
    }
}

static void break_cycle(struct reader *reader, struct pool_config *pool)
{
    report_error(reader->problems, pool->fallback_pool.node->position,
                 "fallback_pool leads in a circle back to '%s'; end the chain at a pool that has "
                 "none",
                 pool->section.name);
    pool->fallback_pool.name = NULL;
}

static bool has_address(const struct address_config *address)
{
    return address->text && address->address.any.sa_family != AF_UNSPEC;
}

static void verify_bind(struct reader *reader, struct address_index *bound,
                        struct address_config *bind)
{
    if (!has_address(bind))
        return;
    struct address_search search = address_index_search(bound, &bind->address);
    const struct address_config *earlier = address_search_next(&search);
    if (earlier)
        report_error(reader->problems, bind->node->position,
                     "duplicate address: %s is also taken by %s on %s; listen on it once",
                     bind->text, earlier->text,
                     line_seen_from(bind->node->position, earlier->node->position).string);
    else
        address_index_add(bound, &bind->address, bind);
}

static void verify_listener_binds(struct reader *reader, struct config *config,
                                  struct address_index *bound)
{
    ARRAY_EACH (listener, config->listeners) {
        ARRAY_EACH (bind, listener->bind) {
            if (bound->count == MAX_BIND_ADDRESSES) {
                report_error(reader->problems, position_of(&listener->section, "bind"),
                             "the file listens on more than %d addresses; use fewer",
                             MAX_BIND_ADDRESSES);
                return;
            }
            verify_bind(reader, bound, bind);
        }
    }
}

static void verify_binds(struct reader *reader, struct config *config)
{
    struct arena scratch = {0};
    struct address_index bound = {.arena = &scratch};
    struct address_config socket = {config->admin.socket,
                                    .node = node_get(config->admin.section.node, "socket")};
    if (socket.text && address_from_path(&socket.address, socket.text))
        verify_bind(reader, &bound, &socket);
    verify_bind(reader, &bound, &config->admin.http);
    verify_listener_binds(reader, config, &bound);
    reader->arena->failed |= scratch.failed;
    arena_free(&scratch);
}

/* Whether a connection to `backend` would arrive at `bind`. A wildcard bind accepts on every local
 * address, but loopback is the only address known here to be local. */
static bool leads_to(const struct address *backend, const struct address *bind)
{
    return address_is_loopback(backend) ? address_overlaps(bind, backend)
                                        : address_equal(bind, backend);
}

static void index_backends(struct address_index *backends, const struct pool_config *pool,
                           struct arena *scratch)
{
    backends->arena = scratch;
    ARRAY_EACH (backend, pool->backends) {
        if (has_address(&backend->address))
            address_index_add(backends, &backend->address.address, &backend->address);
    }
}

static void warn_of_loop(struct reader *reader, const struct listener_config *listener,
                         const struct address_index *backends)
{
    ARRAY_EACH (bind, listener->bind) {
        if (!has_address(bind))
            continue;
        struct address_search search = address_index_search(backends, &bind->address);
        for (const struct address_config *backend; (backend = address_search_next(&search));) {
            if (leads_to(&backend->address, &bind->address))
                report_warning(reader->problems, backend->node->position,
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

static bool hashes_server_name(const struct config *config, struct pool_facts *facts, size_t pool)
{
    size_t end = pool;
    for (; end != NO_POOL && facts[end].server_name == SNI_UNKNOWN;
         end = fallback_of(config, end)) {
        if (key_uses_server_name(&config->pools.items[end].hash_key)) {
            facts[end].server_name = SNI_USED;
            break;
        }
    }
    for (size_t at = pool; at != end; at = fallback_of(config, at))
        facts[at].server_name = end == NO_POOL ? SNI_UNUSED : facts[end].server_name;
    return facts[pool].server_name == SNI_USED;
}

static bool is_keyed_by_server_name(const struct config *config, struct pool_facts *facts,
                                    const struct reference *pool, const reference_list *limits)
{
    bool is_keyed = pool->name && hashes_server_name(config, facts, pool->index);
    ARRAY_EACH (limit, *limits)
        is_keyed |= limit->name && key_uses_server_name(&config->limits.items[limit->index].key);
    return is_keyed;
}

/* Whether a TCP listener's routes, pools or limits use the TLS server name. Only such a listener
 * waits for a ClientHello, since in some protocols the server speaks first. */
static bool needs_server_name(const struct config *config, struct pool_facts *facts,
                              const struct listener_config *listener)
{
    bool needs = is_keyed_by_server_name(config, facts, &listener->pool, &listener->limits);
    ARRAY_EACH (route, listener->routes)
        needs |= route->match.rule.server_names.count > 0 ||
                 is_keyed_by_server_name(config, facts, &route->pool, &route->limits);
    return needs;
}

static void verify_dns(struct reader *reader, const struct dns_config *dns)
{
    if (dns->min_ttl > dns->max_ttl)
        report_warning(reader->problems, position_of(&dns->section, "min_ttl"),
                       "min_ttl is over max_ttl, so every answer is kept for %s; raise max_ttl",
                       duration_format(dns->min_ttl).string);
}

static void verify_listeners(struct reader *reader, struct config *config, struct pool_facts *facts,
                             struct arena *scratch)
{
    ARRAY_EACH (listener, config->listeners) {
        verify_listener(reader, listener);
        listener->reads_server_name = listener->mode == MODE_TCP && !reader->problems->has_error &&
                                      needs_server_name(config, facts, listener);
        if (!listener->pool.name)
            continue;
        struct address_index *backends = &facts[listener->pool.index].backends;
        if (!backends->arena)
            index_backends(backends, &config->pools.items[listener->pool.index], scratch);
        warn_of_loop(reader, listener, backends);
        if (listener->mode == MODE_TCP && !reader->problems->has_error)
            warn_of_http_keys(reader, config, listener);
    }
}

void verify_config(struct reader *reader, struct config *config)
{
    struct arena scratch = {0};
    struct pool_facts *facts = arena_allocate(&scratch, config->pools.count, sizeof *facts);
    if (!facts) {
        reader->arena->failed = true;
        return;
    }
    ARRAY_EACH (listener, config->listeners)
        flatten_routes(reader, listener);
    if (reader->arena->failed) {
        arena_free(&scratch);
        return;
    }
    resolve_references(reader, config);
    find_fallback_cycles(config, facts);
    ARRAY_EACH (pool, config->pools) {
        verify_pool(reader, pool);
        if (facts[pool - config->pools.items].starts_cycle)
            break_cycle(reader, pool);
    }
    ARRAY_EACH (limit, config->limits)
        verify_limit(reader, config, limit);
    verify_applications(reader, config);
    verify_auth(reader, config);
    verify_redis(reader, &config->redis);
    verify_dns(reader, &config->dns);
    verify_logs(reader, config);
    verify_tracing_tls(reader, &config->tracing);
    verify_binds(reader, config);
    verify_listeners(reader, config, facts, &scratch);
    reader->arena->failed |= scratch.failed;
    arena_free(&scratch);
    verify_acme(reader, config);
    verify_templates(reader, config);
    verify_caches_and_links(reader, config);
    verify_files(reader, config);
    verify_paths(reader, config);
    warn_of_open_pools(reader, config);
    verify_fastcgi(reader, config);
    verify_hedges(reader, config);
    if (config->listeners.count == 0 && reader->purpose == CONFIG_TO_SERVE &&
        !reader->problems->has_error)
        report_error(reader->problems, position_of(&config->section, "listeners"),
                     "the file has no listeners; add one, such as 'listeners: {web: {bind: "
                     "127.0.0.1:8080, pool: app}}'");
}
