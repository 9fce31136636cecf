#include "upstream/pool/state.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "upstream/pool/shared_picker.h"

static void finish_server(struct record *record)
{
    struct server *server = (struct server *)record;
    for (unsigned worker = 0; server->backend && worker < server->backend->counters.workers;
         worker++)
        tls_memory_free(&server->idle_pools[worker].tls_memory);
    free(server->idle_pools);
    free(server->failed_urls);
    text_free(&server->reason);
    text_free(&server->last_failure);
    if (server->backend)
        record_release(&server->backend->record);
}

static void finish_backend(struct record *record)
{
    struct backend *backend = (struct backend *)record;
    counters_free(&backend->counters);
    counters_free(&backend->latency);
    if (backend->pool)
        record_release(&backend->pool->record);
}

static void finish_pool(struct record *record)
{
    struct pool_state *pool = (struct pool_state *)record;
    counters_free(&pool->requests);
    registry_free(&pool->servers);
    registry_free(&pool->backends);
    registry_free(&pool->pickers);
}

void pool_states_init(struct registry *pools)
{
    registry_init(pools, sizeof(struct pool_state), finish_pool);
}

void pool_states_sweep(struct registry *pools)
{
    LIST_EACH (node, &pools->records) {
        struct pool_state *pool = RECORD_AT(node, struct pool_state);
        registry_sweep(&pool->servers);
        registry_sweep(&pool->backends);
        registry_sweep(&pool->pickers);
    }
    registry_sweep(pools);
}

void pool_state_sum_active(const struct pool_state *pool)
{
    LIST_EACH (node, &pool->backends.records)
        RECORD_AT(node, struct backend)->active = 0;
    LIST_EACH (node, &pool->servers.records) {
        const struct server *server = RECORD_AT(node, struct server);
        server->backend->active += server->active;
    }
}

static bool start_pool(struct record *record, void *workers)
{
    struct pool_state *pool = (struct pool_state *)record;
    pool->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->retry_budget.settled_at = clock_now() - 10 * SECOND; /* with its floor in hand */
    list_init(&pool->queue);
    registry_init(&pool->backends, sizeof(struct backend), finish_backend);
    registry_init(&pool->servers, sizeof(struct server), finish_server);
    shared_pickers_init(&pool->pickers);
    return counters_init(&pool->requests, 1, *(unsigned *)workers);
}

struct pool_state *pool_state_hold(struct registry *pools, const char *name, unsigned workers)
{
    return registry_hold(pools, name, start_pool, &workers);
}

struct newcomer {
    struct pool_state *pool;
    const char *name;
    const struct address *address;
    unsigned workers;
};

static bool start_backend(struct record *record, void *context)
{
    struct backend *backend = (struct backend *)record;
    const struct newcomer *newcomer = context;
    record_hold(&newcomer->pool->record);
    backend->pool = newcomer->pool;
    backend->id = ++newcomer->pool->last_backend_id;
    return counters_init(&backend->counters, BACKEND_COUNTER_COUNT, newcomer->workers) &&
           histogram_init(&backend->latency, newcomer->workers);
}

static bool start_server(struct record *record, void *context)
{
    struct server *server = (struct server *)record;
    struct newcomer *newcomer = context;
    server->address = *newcomer->address;
    server->percent = 100;
    server->share_at_report = 1;
    server->idle_pools = aligned_alloc(CACHE_LINE, newcomer->workers * sizeof(struct idle_pool));
    if (!server->idle_pools)
        return false;
    for (unsigned worker = 0; worker < newcomer->workers; worker++)
        idle_pool_init(&server->idle_pools[worker]);
    server->backend =
        registry_hold(&newcomer->pool->backends, newcomer->name, start_backend, newcomer);
    return server->backend != NULL;
}

struct server *server_hold(struct pool_state *pool, const char *name, const struct address *address,
                           unsigned workers)
{
    struct text key = {0};
    text_printf(&key, "%s\n%s", name, address_format(address).string);
    struct newcomer newcomer = {pool, name, address, workers};
    struct server *server =
        key.failed ? NULL : registry_hold(&pool->servers, key.data, start_server, &newcomer);
    text_free(&key);
    return server;
}

struct server *server_find(const struct backend *backend, const char *address)
{
    struct text key = {0};
    text_printf(&key, "%s\n%s", backend->record.name, address);
    struct server *server = table_get(&backend->pool->servers.by_name, text_slice(&key));
    text_free(&key);
    return server;
}

double server_load(const struct server *server, nanos now)
{
    return now < server->load_expires ? server->load : NAN;
}

enum backend_state server_state(const struct server *server)
{
    enum duty duty = server->duty;
    if (duty == DUTY_DISABLED)
        return STATE_DISABLED;
    if (server->verdict == VERDICT_CHECKING)
        return STATE_CHECKING;
    if (!server_is_up(server))
        return STATE_DOWN;
    return duty == DUTY_DRAINING ? STATE_DRAINING : STATE_UP;
}
