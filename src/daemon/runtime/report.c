#include "daemon/runtime/report.h"

#include <math.h>

#include "daemon/runtime/report_routes.h"
#include "upstream/pool/backlog.h"
#include "upstream/pool/health.h"
#include "upstream/pool/share.h"
#include "upstream/pool/shedding.h"
#include "upstream/pool/stall.h"

bool runtime_listener_is_tcp(const struct runtime *runtime, const struct listener *listener)
{
    const struct bind *bind =
        table_get(&runtime->current->binds.by_listener, slice_of(listener->record.name));
    if (bind)
        return bind->frontend->config->mode == MODE_TCP;
    uint64_t counts[LISTENER_COUNTER_COUNT];
    counters_read(&listener->counters, LISTENER_COUNTER_COUNT, counts);
    return counts[LISTENER_REQUESTS] == 0;
}

static void report_listeners(const struct runtime *runtime, struct snapshot *snapshot)
{
    if (!ARENA_ARRAY(&snapshot->arena, snapshot->listeners, runtime->listeners.by_name.count))
        return;
    LIST_EACH (node, &runtime->listeners.records) {
        const struct listener *listener = RECORD_AT(node, struct listener);
        unsigned active = listener->conn_cap.active;
        if (listener->listed_in != runtime->current->number && active == 0)
            continue;
        struct listener_snapshot *out = &snapshot->listeners.items[snapshot->listeners.count++];
        *out = (struct listener_snapshot){.name = listener->record.name,
                                          .active = active,
                                          .is_tcp = runtime_listener_is_tcp(runtime, listener),
                                          .history = &listener->history};
        counters_read(&listener->counters, LISTENER_COUNTER_COUNT, out->counts);
        histogram_read(&listener->latency, &out->latency);
    }
}

static void report_limits(const struct runtime *runtime, struct snapshot *snapshot)
{
    if (!ARENA_ARRAY(&snapshot->arena, snapshot->limits, runtime->current->limits.count))
        return;
    ARRAY_EACH (limit, runtime->current->limits) {
        struct limit_snapshot *out = &snapshot->limits.items[snapshot->limits.count++];
        out->name = limit->config->section.name;
        out->keys = limiter_key_count(limit->state->limiter);
        out->waiting = limiter_waiting(limit->state->limiter);
        counters_read(&limit->state->counters, LIMIT_COUNTER_COUNT, out->counts);
    }
}

static void report_applications(const struct runtime *runtime, struct snapshot *snapshot)
{
    if (!ARENA_ARRAY(&snapshot->arena, snapshot->applications,
                     runtime->current->applications.count))
        return;
    ARRAY_EACH (application, runtime->current->applications) {
        struct application_snapshot *out =
            &snapshot->applications.items[snapshot->applications.count++];
        out->name = application->config->section.name;
        counters_read(&application->state->counters, APPLICATION_COUNTER_COUNT, out->counts);
    }
}

static struct backend_snapshot *
add_backend(struct pool_snapshot *pool, const struct backend_state *backend, struct arena *arena)
{
    struct backend_snapshot *out = &pool->backends.items[pool->backends.count++];
    out->name = backend->record.name;
    out->address = arena_copy(arena, slice_of(address_format(&backend->last_address).string));
    out->active = backend->active;
    out->abandoned_active = backend->orphans;
    counters_read(&backend->counters, BACKEND_COUNTER_COUNT, out->counts);
    histogram_read(&backend->latency, &out->latency);
    return out;
}

/* A stall or a limit replaces the reason of a backend that is otherwise well, and is added to any
 * other reason. The caller holds the pool's lock. */
static void describe_backend(const struct backend_snapshot *backend,
                             const struct endpoint *endpoint, struct text *out, nanos now)
{
    bool is_well = backend->state == STATE_UP && !backend->is_failing;
    bool is_limited = backend_snapshot_is_limited(backend);
    if (!is_well || !(backend->is_stalled || is_limited))
        health_describe(endpoint, out);
    const char *separator = out->length > 0 ? "; " : "";
    if (backend->is_stalled) {
        text_printf(out, "%sstalled: ", separator);
        stall_describe(endpoint, out, now);
    } else if (is_limited) {
        text_printf(out, "%slimited to %u at a time: its latency rises with its load", separator,
                    backend->concurrency_limit);
    }
}

static void report_backend(struct pool_snapshot *pool, const struct pool *declared,
                           const struct backend *backend, struct arena *arena, nanos now)
{
    const struct endpoint *endpoint = backend->endpoint;
    struct backend_snapshot *out = add_backend(pool, endpoint->backend, arena);
    out->weight = backend->config->weight;
    out->backup = backend->config->backup;
    out->override = backend->config->admin_state != ADMIN_STATE_ENABLED
                        ? admin_state_names[backend->config->admin_state]
                    : backend->config->has_weight_override ? "weight"
                                                           : NULL;
    if (backend->config->unresolved)
        out->address = backend->config->address.text;
    out->load = endpoint_load(endpoint, now);
    out->strength = share_factor(declared, endpoint, now);
    out->in_subset = declared->config->subset == 0 || backend->rank < declared->state->subset_end;

    struct text reason = {0};
    pthread_mutex_lock(&endpoint->backend->pool->lock);
    out->state = endpoint_status(endpoint);
    out->failure_streak = endpoint->failure_streak;
    out->is_failing = health_is_failing(endpoint);
    out->concurrency_limit = backlog_limit(endpoint, now);
    /* A backend that is draining or disabled gets no trials, so its stall would never end. */
    out->is_stalled =
        endpoint_is_stalled(endpoint) && (out->state == STATE_UP || out->state == STATE_DOWN);
    describe_backend(out, endpoint, &reason, now);
    out->time_since_failure = MAX(0, now - endpoint->failed_at);
    if (endpoint->last_failure.length > 0)
        out->last_failure = arena_copy(arena, text_slice(&endpoint->last_failure));
    out->time_in_state = MAX(0, now - endpoint->changed_at);
    pthread_mutex_unlock(&endpoint->backend->pool->lock);
    out->reason = arena_copy(arena, slice_of(text_string(&reason)));
    text_free(&reason);
}

static double effective_weight(const struct backend_snapshot *backend,
                               const struct picker_kind *balance)
{
    if (backend->state != STATE_UP || !(backend->in_subset || backend->backup))
        return 0;
    unsigned weight = picker_weight(balance, backend->weight);
    return weight * backend->strength;
}

/* A stalled backend has no share, unless it keeps its keys or all of its tier has stalled. */
static void report_shares(struct pool_snapshot *pool, const struct picker_kind *balance)
{
    double weights[TIER_COUNT] = {0};
    double unstalled_weights[TIER_COUNT] = {0};
    ARRAY_EACH (backend, pool->backends) {
        int tier = backend->backup ? TIER_BACKUP : TIER_MAIN;
        double weight = effective_weight(backend, balance);
        weights[tier] += weight;
        unstalled_weights[tier] += backend->is_stalled ? 0 : weight;
    }
    bool uses_backups = weights[TIER_MAIN] == 0;
    int tier = uses_backups ? TIER_BACKUP : TIER_MAIN;
    bool avoids_stalled = !balance->uses_key && unstalled_weights[tier] > 0;
    double total = avoids_stalled ? unstalled_weights[tier] : weights[tier];
    ARRAY_EACH (backend, pool->backends) {
        if (balance->has_no_shares)
            backend->intended_share = NAN;
        else if (total > 0 && backend->backup == uses_backups &&
                 !(avoids_stalled && backend->is_stalled))
            backend->intended_share = effective_weight(backend, balance) / total;
    }
}

static void report_draining(struct pool_snapshot *pool, const struct pool_state *state,
                            uint64_t generation, struct arena *arena, nanos now)
{
    LIST_EACH (node, &state->backends.records) {
        const struct backend_state *backend = RECORD_AT(node, struct backend_state);
        if (backend->listed_in == generation || backend->active == 0)
            continue;
        struct backend_snapshot *out = add_backend(pool, backend, arena);
        out->state = STATE_DRAINING;
        out->reason = "gone from the file or DNS";
        out->time_in_state = now - backend->removed_at;
        out->load = NAN;
    }
}

static void report_queues(struct pool_snapshot *pool, struct pool_state *state, struct arena *arena,
                          nanos now)
{
    struct text reason = {0};
    shedding_check(state, now);
    pthread_mutex_lock(&state->lock);
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++) {
        pool->queued[priority] = state->queues[priority].count;
        pool->shed[priority] = state->queues[priority].shed;
    }
    nanos shedding_since = state->shedding_since;
    if (shedding_since != 0)
        shedding_describe(state, &reason, now);
    pthread_mutex_unlock(&state->lock);

    if (shedding_since != 0) {
        pool->time_shedding = MAX(0, now - shedding_since);
        pool->shedding_reason = arena_copy(arena, slice_of(text_string(&reason)));
    }
    text_free(&reason);
}

static void report_pools(const struct runtime *runtime, struct snapshot *snapshot, nanos now)
{
    uint64_t generation = runtime->current->number;
    if (!ARENA_ARRAY(&snapshot->arena, snapshot->pools, runtime->pools.by_name.count))
        return;
    LIST_EACH (node, &runtime->pools.records) {
        struct pool_state *state = RECORD_AT(node, struct pool_state);
        struct pool_snapshot *out = &snapshot->pools.items[snapshot->pools.count];
        *out = (struct pool_snapshot){.name = state->record.name};
        counters_read(&state->counters, POOL_COUNTER_COUNT, out->counts);
        report_queues(out, state, &snapshot->arena, now);
        if (!ARENA_ARRAY(&snapshot->arena, out->backends, state->backends.by_name.count))
            return;
        pool_state_sum_active(state);
        if (state->listed_in == generation) {
            out->balance = state->current->config->balance->name;
            ARRAY_EACH (backend, state->current->backends)
                report_backend(out, state->current, backend, &snapshot->arena, now);
            report_shares(out, state->current->config->balance);
        }
        report_draining(out, state, generation, &snapshot->arena, now);
        snapshot->pools.count += out->backends.count > 0;
    }
}

static void report_names(const struct discovery *discovery, struct snapshot *snapshot)
{
    if (!ARENA_ARRAY(&snapshot->arena, snapshot->names, discovery->by_text.count))
        return;
    LIST_EACH (node, &discovery->names) {
        const struct dns_name *name = CONTAINER_OF(node, struct dns_name, link);
        snapshot->names.items[snapshot->names.count++] = (struct name_snapshot){
            name->text, name->records.count, name->error[0] ? name->error : NULL};
    }
}

static void report_caches(const struct generation *generation, struct snapshot *snapshot)
{
    if (!ARENA_ARRAY(&snapshot->arena, snapshot->caches, generation->caches.count))
        return;
    ARRAY_EACH (each, generation->caches) {
        struct cache *cache = *each;
        struct cache_snapshot *out = &snapshot->caches.items[snapshot->caches.count++];
        const struct disk_cache *disk = &cache->disk;
        *out = (struct cache_snapshot){.name = cache->record.name,
                                       .objects = cache_object_count(cache),
                                       .bytes = cache->budget.used,
                                       .size = cache->size,
                                       .disk = {.objects = disk->tier.index.count,
                                                .bytes = disk->tier.bytes,
                                                .size = disk->tier.size,
                                                .index_bytes = disk->tier.index.bytes,
                                                .unwritten = disk->unwritten_count,
                                                .is_loading = disk->pending_changes > 0}};
        counters_read(&cache->counters, CACHE_COUNTER_COUNT, out->counts);
    }
}

static void report_links(const struct generation *generation, struct snapshot *snapshot)
{
    if (!ARENA_ARRAY(&snapshot->arena, snapshot->links, generation->links.count))
        return;
    for (size_t i = 0; i < generation->links.count; i++) {
        const struct link_table *table = generation->links.items[i];
        struct links_snapshot *out = &snapshot->links.items[snapshot->links.count++];
        out->name = generation->config->links.items[i].section.name;
        out->links = table->contents.links.count;
        counters_read(&table->counters, LINKS_COUNTER_COUNT, out->counts);
    }
}

void runtime_report(const struct runtime *runtime, struct snapshot *snapshot, nanos now)
{
    snapshot->taken_at = now;
    snapshot->generation = runtime->files_applied;
    snapshot->generations_alive = runtime->generations.by_name.count;
    report_listeners(runtime, snapshot);
    report_routes(runtime, snapshot, now);
    report_pools(runtime, snapshot, now);
    report_names(&runtime->discovery, snapshot);
    report_caches(runtime->current, snapshot);
    report_links(runtime->current, snapshot);
    report_limits(runtime, snapshot);
    report_applications(runtime, snapshot);
}
