#include "upstream/pool/pool.h"

#include <stdlib.h>

#include "io/tls/client_hello.h"
#include "upstream/pool/backlog.h"
#include "upstream/pool/cookie.h"
#include "upstream/pool/health.h"
#include "upstream/pool/queue.h"
#include "upstream/pool/share.h"
#include "upstream/pool/shedding.h"
#include "upstream/pool/stall.h"

#define GROWTH_OF_SUBSET_PICKERS 4

static bool build_pickers(struct pool *pool, struct tier *tier, const struct candidate *candidates,
                          size_t size)
{
    for (size_t i = 0; i < MAX_TIER_PICKERS; i++, size *= GROWTH_OF_SUBSET_PICKERS) {
        size = i + 1 == MAX_TIER_PICKERS ? tier->count : MIN(size, tier->count);
        tier->pickers[i] = shared_picker_hold(&pool->state->pickers, pool->config->balance,
                                              (struct candidates){candidates, size});
        if (!tier->pickers[i])
            return false;
        if (size == tier->count)
            break;
    }
    return true;
}

static bool build_tier(struct pool *pool, struct tier *tier, bool of_backups, uint64_t subset_seed)
{
    tier->items = calloc(MAX(1, pool->backends.count), sizeof *tier->items);
    struct candidate *candidates = calloc(MAX(1, pool->backends.count), sizeof *candidates);
    bool ok = tier->items && candidates;
    ARRAY_EACH (backend, pool->backends) {
        const struct backend_config *config = backend->config;
        if (!ok || config->backup != of_backups)
            continue;
        candidates[tier->count] = (struct candidate){config->section.name, config->weight,
                                                     config->address.text, config->range};
        tier->items[tier->count] = *backend;
        tier->items[tier->count++].rank =
            backend - pool->backends.items; /* the listed position, until the loop below */
    }
    unsigned subset = of_backups ? 0 : pool->config->subset;
    bool has_subset = subset > 0 && subset < tier->count;
    ok = ok &&
         (!has_subset || share_rank(tier->items, candidates, tier->count, subset, subset_seed)) &&
         build_pickers(pool, tier, candidates, has_subset ? subset : tier->count);
    for (size_t rank = 0; ok && rank < tier->count; rank++) {
        pool->backends.items[tier->items[rank].rank].rank = rank;
        tier->items[rank].rank = rank;
    }
    free(candidates);
    return ok;
}

bool pool_init(struct pool *pool, const struct pool_config *config, struct registry *states,
               unsigned workers)
{
    pool->config = config;
    pool->state = pool_state_hold(states, config->section.name, workers);
    pool->backends.count = 0;
    pool->backends.items = calloc(config->backends.count, sizeof(struct backend));
    if (!pool->state || !pool->backends.items)
        return false;
    ARRAY_EACH (backend, config->backends) {
        struct endpoint *endpoint =
            endpoint_hold(pool->state, backend->section.name, &backend->address.address, workers);
        if (!endpoint)
            return false;
        pool->backends.items[pool->backends.count++] =
            (struct backend){.config = backend, .endpoint = endpoint};
    }
    return cookies_init(pool);
}

bool pool_build_tiers(struct pool *pool, uint64_t subset_seed)
{
    return build_tier(pool, &pool->tiers[TIER_MAIN], false, subset_seed) &&
           build_tier(pool, &pool->tiers[TIER_BACKUP], true, subset_seed);
}

static bool follows(uint64_t listed_in, uint64_t generation)
{
    return listed_in != 0 && listed_in == generation - 1;
}

void pool_activate(struct pool *pool, uint64_t generation, nanos now)
{
    struct pool_state *state = pool->state;
    bool keeps_any = false;
    ARRAY_EACH (backend, pool->backends)
        keeps_any |= follows(backend->endpoint->backend->listed_in, generation);

    pthread_mutex_lock(&state->lock);
    bool was_off = state->current && state->current->config->overload == OVERLOAD_OFF;
    if (pool->config->overload == OVERLOAD_OFF)
        shedding_reset(state);
    pool->generation = generation;
    state->current = pool;
    state->listed_in = generation;
    ARRAY_EACH (backend, pool->backends) {
        struct endpoint *endpoint = backend->endpoint;
        bool was_listed = follows(endpoint->listed_in, generation);
        if (!was_listed || endpoint->verdict != VERDICT_CHECKING)
            endpoint->is_new = keeps_any && !follows(endpoint->backend->listed_in, generation);
        endpoint->needs_slow_start |= !was_listed && keeps_any;
        health_apply_config(backend, pool->config, was_listed, now);
        if (pool->config->overload == OVERLOAD_OFF || was_off) {
            backlog_reset(endpoint);
            stall_reset(endpoint);
        }
        endpoint->listed_in = generation;
        endpoint->backend->listed_in = generation;
        endpoint->backend->removed_at = 0;
        endpoint->backend->last_address = endpoint->address;
    }
    state->size = pool->config->subset ? MIN(pool->config->subset, pool->backends.count)
                                       : pool->backends.count;
    share_recount(state);
    queue_rescan(state, now);
    pthread_mutex_unlock(&state->lock);
}

/* Clients that still wait hold an older generation, and are woken to submit to its pool again. */
void pool_retire(struct pool *pool)
{
    if (!pool->state)
        return;
    pthread_mutex_lock(&pool->state->lock);
    if (pool->state->current == pool) {
        pool->state->current = NULL;
        queue_wake_all(pool->state);
    }
    pthread_mutex_unlock(&pool->state->lock);
}

void pool_finish(struct pool *pool)
{
    if (pool->state)
        record_release(&pool->state->record);
    for (struct tier *tier = pool->tiers; tier < pool->tiers + TIER_COUNT; tier++) {
        for (size_t i = 0; i < MAX_TIER_PICKERS && tier->pickers[i]; i++)
            record_release(&tier->pickers[i]->record);
        free(tier->items);
    }
    ARRAY_EACH (backend, pool->backends)
        record_release(&backend->endpoint->record);
    free(pool->backends.items);
    table_free(&pool->by_token);
    free(pool->alias_tokens);
}

static bool has_healthy_backend(const struct pool *pool, bool ignores_passive)
{
    for (; pool; pool = pool->fallback) {
        bool uses_passive = !ignores_passive && pool->config->passive_health.fall != 0;
        ARRAY_EACH (backend, pool->backends) {
            const struct endpoint *endpoint = backend->endpoint;
            if (backend->config->weight > 0 && endpoint->verdict != VERDICT_DOWN &&
                endpoint->admin_state == ADMIN_STATE_ENABLED &&
                !(uses_passive && endpoint->is_failing))
                return true;
        }
    }
    return false;
}

bool pool_can_serve(const struct pool *pool, nanos now)
{
    return has_healthy_backend(pool, now >= pool->state->next_trial_at);
}

void pool_record_try(const struct pool *pool, nanos now)
{
    const struct pool_config *config = pool->config;
    if (!has_healthy_backend(pool, false))
        pool->state->next_trial_at =
            now + config->passive_health.backoff +
            MIN(config->timeouts.connect, config->passive_health.max_backoff);
}

const struct pool *pool_containing(const struct pool *first, const struct endpoint *endpoint)
{
    while (first->state != endpoint->backend->pool && first->fallback)
        first = first->fallback;
    return first;
}

const struct backend *pool_find_backend(const struct pool *pool, const struct endpoint *endpoint)
{
    ARRAY_EACH (backend, pool->backends) {
        if (backend->endpoint == endpoint)
            return backend;
    }
    return NULL;
}

struct tls *host_tls_connect(const char *host, const struct address *address,
                             struct tls_target target)
{
    struct server_name name = server_name_of(slice_of(host ? host : ""));
    struct ip ip = ip_of(address);
    struct ip_text literal = ip_format(&ip);
    target.name = target.client->server_name ? target.client->server_name
                  : name.string[0] != '\0'   ? name.string
                  : address_is_unix(address) ? "localhost"
                                             : literal.string;
    return tls_connect(&target);
}

struct tls *backend_tls_connect(const struct backend_config *backend,
                                const struct endpoint *endpoint, struct tls_target target)
{
    return host_tls_connect(backend ? backend->address.host : NULL, &endpoint->address, target);
}

bool pool_allows_retry(const struct pool *pool, nanos now)
{
    const struct budget_config *config = &pool->config->retry_budget;
    struct pool_state *state = pool->state;
    if (pool_is_under_pressure(state, now))
        return false;

    uint64_t counts[POOL_COUNTER_COUNT];
    pthread_mutex_lock(&state->lock);
    counters_read(&state->counters, POOL_COUNTER_COUNT, counts);
    bool is_allowed = retry_budget_spend(&state->retry_budget, config->share, config->floor,
                                         counts[POOL_REQUESTS], now);
    pthread_mutex_unlock(&state->lock);
    return is_allowed;
}
