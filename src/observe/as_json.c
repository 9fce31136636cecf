/* Renders a snapshot as JSON. */
#include <stdio.h>

#include "base/json.h"
#include "observe/snapshot.h"

static void put_counters(struct json_writer *json, struct counter_kinds kinds,
                         const uint64_t *counts)
{
    for (size_t first = 0, size; first < kinds.count; first += size) {
        size = counter_family_size(kinds, first);
        json_put_count(json, kinds.items[first].name, counter_family_total(kinds, first, counts));
        if (!kinds.items[first].cause)
            continue;
        char key[64];
        snprintf(key, sizeof key, "%s_by_%s", kinds.items[first].name,
                 counter_label(&kinds.items[first]));
        json_open(json, key, '{');
        for (size_t i = first; i < first + size; i++)
            json_put_count(json, kinds.items[i].cause, counts[i]);
        json_close(json, '}');
    }
}

static void put_seconds(struct json_writer *json, const char *key, nanos span)
{
    json_put_real(json, key, to_seconds(span - span % MILLISECOND));
}

static void put_latency(struct json_writer *json, const struct histogram *latency)
{
    json_open(json, "latency_seconds", '{');
    json_put_count(json, "count", histogram_count(latency, HISTOGRAM_BUCKETS - 1));
    json_put_real(json, "sum", histogram_sum_seconds(latency));
    json_put_real(json, "p50", histogram_quantile(latency, 0.5));
    json_put_real(json, "p99", histogram_quantile(latency, 0.99));
    json_open(json, "buckets", '{');
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        json_put_count(json, histogram_bounds[i].seconds, histogram_count(latency, i));
    json_close(json, '}');
    json_close(json, '}');
}

static void put_daemon(struct json_writer *json, const struct snapshot *snapshot)
{
    json_put_string(json, "version", EVENKEEL_VERSION);
    json_put_count(json, "pid", snapshot->pid);
    json_put_flag(json, "ready", snapshot->ready);
    put_seconds(json, "uptime_seconds", snapshot->uptime);
    json_put_count(json, "generation", snapshot->generation);
    json_put_count(json, "generations_alive", snapshot->generations_alive);
    json_put_count(json, "dropped_log_lines", snapshot->dropped_log_lines);
    json_put_count(json, "dropped_access_records", snapshot->dropped_access_records);
    json_put_count(json, "buffer_memory_bytes", snapshot->buffered_in_memory);
    json_put_count(json, "buffer_disk_bytes", snapshot->buffered_on_disk);

    json_open(json, "reload", '{');
    json_put_flag(json, "ok", snapshot->reload.error == NULL);
    json_put_string(json, "error", snapshot->reload.error);
    json_put_string(json, "needs_restart", snapshot->reload.needs_restart);
    json_put_count(json, "failures", snapshot->reload.failures);
    json_close(json, '}');

    json_open(json, "workers", '[');
    ARRAY_EACH (worker, snapshot->workers) {
        json_open(json, NULL, '{');
        json_put_count(json, "active", worker->active);
        json_put_count(json, "served", worker->served);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_listener(struct json_writer *json, const struct listener_snapshot *listener)
{
    json_open(json, listener->name, '{');
    json_put_count(json, "active", listener->active);
    put_counters(json, listener_counters, listener->counts);
    put_latency(json, &listener->latency);
    json_close(json, '}');
}

static void put_backend(struct json_writer *json, const struct backend_snapshot *backend)
{
    json_open(json, backend->name, '{');
    json_put_string(json, "address", backend->address);
    json_put_string(json, "state", backend_state_names[backend->state]);
    json_put_string(json, "reason", backend->reason);
    json_put_string(json, "last_failure", backend->last_failure);
    if (backend->last_failure)
        put_seconds(json, "last_failure_seconds", backend->time_since_failure);
    else
        json_put_string(json, "last_failure_seconds", NULL);
    json_put_count(json, "failure_streak", backend->failure_streak);
    put_seconds(json, "state_seconds", backend->time_in_state);
    json_put_count(json, "weight", backend->weight);
    json_put_flag(json, "backup", backend->backup);
    json_put_string(json, "override", backend->override);
    json_put_flag(json, "in_subset", backend->in_subset);
    json_put_real(json, "strength", backend->strength);
    json_put_real(json, "intended_share", backend->intended_share);
    json_put_count(json, "active", backend->active);
    json_put_count(json, "abandoned_active", backend->abandoned_active);
    if (backend->concurrency_limit != 0)
        json_put_count(json, "concurrency_limit", backend->concurrency_limit);
    else
        json_put_string(json, "concurrency_limit", NULL);
    json_put_flag(json, "stalled", backend->is_stalled);
    json_put_real(json, "load", backend->load);
    put_counters(json, backend_counters, backend->counts);
    put_latency(json, &backend->latency);
    json_close(json, '}');
}

static void put_by_priority(struct json_writer *json, const char *key, const uint64_t *counts)
{
    json_open(json, key, '{');
    for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++)
        json_put_count(json, priority_name(priority), counts[priority]);
    json_close(json, '}');
}

static void put_pool(struct json_writer *json, const struct pool_snapshot *pool)
{
    json_open(json, pool->name, '{');
    json_put_string(json, "balance", pool->balance);
    json_put_count(json, "queued", sum_of_priorities(pool->queued));
    put_by_priority(json, "queued_by_priority", pool->queued);
    json_put_flag(json, "shedding", pool->shedding_reason != NULL);
    json_put_string(json, "shedding_reason", pool->shedding_reason);
    if (pool->shedding_reason)
        put_seconds(json, "shedding_seconds", pool->time_shedding);
    else
        json_put_string(json, "shedding_seconds", NULL);
    json_put_count(json, "shed", sum_of_priorities(pool->shed));
    put_by_priority(json, "shed_by_priority", pool->shed);
    put_counters(json, pool_counters, pool->counts);
    json_open(json, "backends", '{');
    ARRAY_EACH (backend, pool->backends)
        put_backend(json, backend);
    json_close(json, '}');
    json_close(json, '}');
}

static void put_limit(struct json_writer *json, const struct limit_snapshot *limit)
{
    json_open(json, limit->name, '{');
    json_put_count(json, "keys", limit->keys);
    json_put_count(json, "waiting", limit->waiting);
    put_counters(json, limit_counters, limit->counts);
    json_close(json, '}');
}

static void put_caches(struct json_writer *json, const struct snapshot *snapshot)
{
    json_open(json, "caches", '{');
    ARRAY_EACH (cache, snapshot->caches) {
        json_open(json, cache->name, '{');
        json_put_count(json, "objects", cache->objects);
        json_put_count(json, "bytes", cache->bytes);
        json_put_count(json, "size", cache->size);
        json_put_count(json, "disk_objects", cache->disk.objects);
        json_put_count(json, "disk_bytes", cache->disk.bytes);
        json_put_count(json, "disk_size", cache->disk.size);
        json_put_count(json, "disk_index_bytes", cache->disk.index_bytes);
        json_put_count(json, "disk_unwritten", cache->disk.unwritten);
        json_put_flag(json, "disk_loading", cache->disk.is_loading);
        put_counters(json, cache_counters, cache->counts);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_links(struct json_writer *json, const struct snapshot *snapshot)
{
    json_open(json, "links", '{');
    ARRAY_EACH (table, snapshot->links) {
        json_open(json, table->name, '{');
        json_put_count(json, "links", table->links);
        put_counters(json, links_counters, table->counts);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_certificates(struct json_writer *json, const struct snapshot *snapshot)
{
    json_open(json, "certificates", '{');
    ARRAY_EACH (certificate, snapshot->certificates) {
        json_open(json, certificate->file, '{');
        json_put_real(json, "days_left", certificate->days_left);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_names_and_events(struct json_writer *json, const struct snapshot *snapshot)
{
    json_open(json, "dns", '{');
    ARRAY_EACH (name, snapshot->names) {
        json_open(json, name->name, '{');
        json_put_count(json, "records", name->records);
        json_put_string(json, "error", name->error);
        json_close(json, '}');
    }
    json_close(json, '}');
    events_put_json(json, "events", snapshot->events);
}

void snapshot_as_json(const struct snapshot *snapshot, struct text *out)
{
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    put_daemon(&json, snapshot);

    json_open(&json, "listeners", '{');
    ARRAY_EACH (listener, snapshot->listeners)
        put_listener(&json, listener);
    json_close(&json, '}');

    json_open(&json, "pools", '{');
    ARRAY_EACH (pool, snapshot->pools)
        put_pool(&json, pool);
    json_close(&json, '}');

    json_open(&json, "limits", '{');
    ARRAY_EACH (limit, snapshot->limits)
        put_limit(&json, limit);
    json_close(&json, '}');

    json_open(&json, "applications", '{');
    ARRAY_EACH (application, snapshot->applications) {
        json_open(&json, application->name, '{');
        put_counters(&json, application_counters, application->counts);
        json_close(&json, '}');
    }
    json_close(&json, '}');

    put_caches(&json, snapshot);
    put_links(&json, snapshot);
    put_certificates(&json, snapshot);
    put_names_and_events(&json, snapshot);
    if (snapshot->redis.is_used) {
        json_open(&json, "redis", '{');
        json_put_flag(&json, "up", snapshot->redis.is_up);
        json_put_count(&json, "outages", snapshot->redis.outages);
        json_close(&json, '}');
    }

    json_close(&json, '}');
    text_add_string(out, "\n");
}
