/* Renders a snapshot as JSON. */
#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "observe/end_reason.h"
#include "observe/snapshot.h"

static void put_family(struct json_writer *json, struct counter_kinds kinds, size_t first,
                       const uint64_t *counts, bool shows_zeros)
{
    json_put_count(json, kinds.items[first].name, counter_family_total(kinds, first, counts));
    if (!kinds.items[first].cause)
        return;
    char key[64];
    snprintf(key, sizeof key, "%s_by_%s", kinds.items[first].name,
             counter_label(&kinds.items[first]));
    json_open(json, key, '{');
    for (size_t i = first, end = first + counter_family_size(kinds, first); i < end; i++) {
        if (shows_zeros || counts[i] > 0)
            json_put_count(json, kinds.items[i].cause, counts[i]);
    }
    json_close(json, '}');
}

static void put_counters(struct json_writer *json, struct counter_kinds kinds,
                         const uint64_t *counts)
{
    for (size_t first = 0; first < kinds.count; first += counter_family_size(kinds, first))
        put_family(json, kinds, first, counts, true);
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
    json_put_count(json, "exported_spans", snapshot->exported_spans);
    json_put_count(json, "dropped_spans", snapshot->dropped_spans);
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

static void put_statuses(struct json_writer *json, const struct route_snapshot *route)
{
    json_open(json, "responses_by_status", '{');
    ARRAY_EACH (each, route->statuses) {
        char key[12];
        snprintf(key, sizeof key, "%u", each->status);
        json_put_count(json, each->status == OTHER_STATUS ? "other" : key, each->count);
    }
    json_close(json, '}');
}

static void put_route(struct json_writer *json, const struct route_snapshot *route)
{
    json_open(json, route->name, '{');
    json_put_count_if_any(json, "id", route->id);
    json_open(json, "pools", '[');
    ARRAY_EACH (pool, route->pools)
        json_put_string(json, NULL, *pool);
    json_close(json, ']');

    if (route->is_tcp)
        json_put_count(json, "connections", route->counts[LISTENER_ACCEPTED]);
    json_put_count(json, "requests", route->counts[LISTENER_REQUESTS]);
    put_family(json, listener_counters, LISTENER_1XX, route->counts, true);
    put_statuses(json, route);
    for (size_t i = 0; i < LENGTH_OF(route_families); i++) {
        unsigned first = route_families[i];
        if ((first != CLOSED_FINISHED || route->is_tcp) &&
            (first != LISTENER_GRPC_OK ||
             counter_family_total(listener_counters, first, route->counts) > 0))
            put_family(json, listener_counters, first, route->counts, false);
    }
    if (route->has_cache) {
        json_open(json, "cache_by_result", '{');
        for (size_t i = 0; i < CACHE_RESULT_COUNT; i++)
            json_put_count(json, cache_counters.items[i].cause, route->cache_results[i]);
        json_close(json, '}');
    }
    put_latency(json, &route->latency);
    json_close(json, '}');
}

/* The row for the failures that did not fit has no listener. */
static void put_failure(struct json_writer *json, const struct failure_row *row, nanos now)
{
    const struct failure *failure = &row->failure;
    json_open(json, NULL, '{');
    json_put_string(json, "listener", row->listener);
    json_put_string(json, "route", row->route);
    json_put_count_if_any(json, "status", failure->status);
    json_put_string(json, "grpc_status", failure_grpc_status(failure));
    json_put_string(json, "reason", end_reason_name(failure->reason));
    json_put_slice_if_any(json, "pool", failure->pool);
    json_put_slice_if_any(json, "backend", failure->backend);
    json_put_slice_if_any(json, "limit", failure->limit);
    json_put_count(json, "count", row->counts.all);
    json_put_count(json, "last_minute", row->counts.last_minute);
    put_seconds(json, "last_seconds", MAX(0, now - row->counts.latest_at));
    json_put_flag(json, "other", !row->listener);
    json_close(json, '}');
}

static void put_failures(struct json_writer *json, const struct snapshot *snapshot)
{
    json_open(json, "failures", '[');
    ARRAY_EACH (row, snapshot->failures.rows)
        put_failure(json, *row, snapshot->taken_at);
    if (snapshot->failures.other.all > 0)
        put_failure(json, &(struct failure_row){.counts = snapshot->failures.other},
                    snapshot->taken_at);
    json_close(json, ']');
}

static void put_points(struct json_writer *json, const struct listener_snapshot *listener,
                       size_t count)
{
    const struct history_point *points = listener->history->points + HISTORY_LENGTH - count;
    for (size_t series = 0; series < HISTORY_SERIES_COUNT; series++) {
        json_open(json, history_series_names[series], '[');
        for (size_t i = 0; i < count; i++)
            json_put_count(json, NULL, points[i].counts[series]);
        json_close(json, ']');
    }
    json_open(json, "p99_seconds", '[');
    for (size_t i = 0; i < count; i++)
        json_put_real(json, NULL, points[i].has_p99 ? points[i].p99_seconds : NAN);
    json_close(json, ']');

    json_open(json, "current", '{');
    for (size_t series = 0; series < HISTORY_SERIES_COUNT; series++)
        json_put_count(json, history_series_names[series],
                       history_gain(listener->history, series, listener->is_tcp, listener->counts));
    json_close(json, '}');
}

static void put_history(struct json_writer *json, const struct snapshot *snapshot)
{
    size_t length = snapshot->history.length;
    if (!snapshot->history.is_kept) {
        json_put_string(json, "history", NULL);
        return;
    }
    json_open(json, "history", '{');
    json_put_count(json, "interval_seconds", HISTORY_INTERVAL / SECOND);
    put_seconds(json, "age_seconds", snapshot->history.age);
    json_open(json, "listeners", '{');
    ARRAY_EACH (listener, snapshot->listeners) {
        json_open(json, listener->name, '{');
        put_points(json, listener, length);
        json_close(json, '}');
    }
    json_close(json, '}');
    json_close(json, '}');
}

static void put_listener(struct json_writer *json, const struct listener_snapshot *listener)
{
    json_open(json, listener->name, '{');
    json_put_count(json, "active", listener->active);
    put_counters(json, listener_counters, listener->counts);
    put_latency(json, &listener->latency);
    json_put_count(json, "routes_omitted", listener->routes_omitted);
    json_open(json, "routes", '{');
    ARRAY_EACH (route, listener->routes)
        put_route(json, route);
    json_close(json, '}');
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
    json_put_flag(json, "failing", backend->is_failing);
    put_seconds(json, "state_seconds", backend->time_in_state);
    json_put_count(json, "weight", backend->weight);
    json_put_flag(json, "backup", backend->backup);
    json_put_string(json, "override", backend->override);
    json_put_flag(json, "in_subset", backend->in_subset);
    json_put_real(json, "strength", backend->strength);
    json_put_real(json, "intended_share", backend->intended_share);
    json_put_count(json, "active", backend->active);
    json_put_count(json, "abandoned_active", backend->abandoned_active);
    json_put_count_if_any(json, "concurrency_limit", backend->concurrency_limit);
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

    put_failures(&json, snapshot);
    put_history(&json, snapshot);
    put_caches(&json, snapshot);
    put_links(&json, snapshot);
    certificates_put_json(&json, snapshot);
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
