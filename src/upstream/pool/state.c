#include "upstream/pool/state.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "upstream/pool/shared_picker.h"

static void finish_endpoint(struct record *record)
{
    struct endpoint *endpoint = (struct endpoint *)record;
    for (unsigned worker = 0; endpoint->backend && worker < endpoint->backend->counters.workers;
         worker++)
        tls_session_cache_free(&endpoint->idle_pools[worker].tls_sessions);
    free(endpoint->idle_pools);
    free(endpoint->failed_urls);
    text_free(&endpoint->reason);
    text_free(&endpoint->last_failure);
    text_free(&endpoint->check_failure);
    if (endpoint->backend)
        record_release(&endpoint->backend->record);
}

static void finish_backend(struct record *record)
{
    struct backend_state *backend = (struct backend_state *)record;
    counters_free(&backend->counters);
    counters_free(&backend->latency);
    if (backend->pool)
        record_release(&backend->pool->record);
}

static void finish_pool(struct record *record)
{
    struct pool_state *pool = (struct pool_state *)record;
    counters_free(&pool->counters);
    registry_free(&pool->endpoints);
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
        registry_sweep(&pool->endpoints);
        registry_sweep(&pool->backends);
        registry_sweep(&pool->pickers);
    }
    registry_sweep(pools);
}

void pool_state_sum_active(const struct pool_state *pool)
{
    LIST_EACH (node, &pool->backends.records) {
        struct backend_state *backend = RECORD_AT(node, struct backend_state);
        backend->active = backend->orphans = 0;
    }
    LIST_EACH (node, &pool->endpoints.records) {
        const struct endpoint *endpoint = RECORD_AT(node, struct endpoint);
        unsigned orphans = endpoint->orphans;
        endpoint->backend->orphans += orphans;
        endpoint->backend->active += MAX(0, (int)(endpoint->active - orphans));
    }
}

static bool start_pool(struct record *record, void *workers)
{
    struct pool_state *pool = (struct pool_state *)record;
    pool->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    /* So that the budget starts with credit from its floor. */
    pool->retry_budget.updated_at = clock_now() - 10 * SECOND;
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++) {
        list_init(&pool->queues[priority].selections);
        list_init(&pool->queues[priority].untied);
    }
    list_init(&pool->wanted_endpoints);
    registry_init(&pool->backends, sizeof(struct backend_state), finish_backend);
    registry_init(&pool->endpoints, sizeof(struct endpoint), finish_endpoint);
    shared_pickers_init(&pool->pickers);
    return counters_init(&pool->counters, POOL_COUNTER_COUNT, *(unsigned *)workers);
}

struct pool_state *pool_state_hold(struct registry *pools, const char *name, unsigned workers)
{
    return registry_hold(pools, name, start_pool, &workers);
}

struct endpoint_params {
    struct pool_state *pool;
    const char *name;
    const struct address *address;
    unsigned workers;
};

static bool start_backend(struct record *record, void *context)
{
    struct backend_state *backend = (struct backend_state *)record;
    const struct endpoint_params *params = context;
    record_hold(&params->pool->record);
    backend->pool = params->pool;
    backend->id = ++params->pool->last_backend_id;
    return counters_init(&backend->counters, BACKEND_COUNTER_COUNT, params->workers) &&
           histogram_init(&backend->latency, params->workers);
}

static bool start_endpoint(struct record *record, void *context)
{
    struct endpoint *endpoint = (struct endpoint *)record;
    struct endpoint_params *params = context;
    endpoint->address = *params->address;
    endpoint->backlog.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++)
        list_init(&endpoint->waiting[priority]);
    list_init(&endpoint->wanted_link);
    endpoint->percent = 100;
    endpoint->share_at_report = 1;
    endpoint->idle_pools = aligned_alloc(CACHE_LINE, params->workers * sizeof(struct idle_pool));
    if (!endpoint->idle_pools)
        return false;
    for (unsigned worker = 0; worker < params->workers; worker++)
        idle_pool_init(&endpoint->idle_pools[worker]);
    endpoint->backend = registry_hold(&params->pool->backends, params->name, start_backend, params);
    return endpoint->backend != NULL;
}

struct endpoint *endpoint_hold(struct pool_state *pool, const char *name,
                               const struct address *address, unsigned workers)
{
    struct text key = {0};
    text_printf(&key, "%s\n%s", name, address_format(address).string);
    struct endpoint_params params = {pool, name, address, workers};
    struct endpoint *endpoint =
        key.failed ? NULL : registry_hold(&pool->endpoints, key.data, start_endpoint, &params);
    text_free(&key);
    return endpoint;
}

struct endpoint *endpoint_find(const struct backend_state *backend, const char *address)
{
    struct text key = {0};
    text_printf(&key, "%s\n%s", backend->record.name, address);
    struct endpoint *endpoint = table_get(&backend->pool->endpoints.by_name, text_slice(&key));
    text_free(&key);
    return endpoint;
}

double endpoint_load(const struct endpoint *endpoint, nanos now)
{
    return now < endpoint->load_expires ? endpoint->load : NAN;
}

enum backend_status endpoint_status(const struct endpoint *endpoint)
{
    enum admin_state admin_state = endpoint->admin_state;
    if (admin_state == ADMIN_STATE_DISABLED)
        return STATE_DISABLED;
    if (endpoint->verdict == VERDICT_CHECKING)
        return STATE_CHECKING;
    if (!endpoint_is_up(endpoint))
        return STATE_DOWN;
    return admin_state == ADMIN_STATE_DRAINING ? STATE_DRAINING : STATE_UP;
}
