/* Renders a snapshot in Prometheus's text format, which keeps all samples of a metric together. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "observe/snapshot.h"

#define CLIENT_LATENCY_HELP \
    "Time from the head of a request to that of its response; for TCP, to the connect"

/* What a sample describes, such as one listener, pool, backend or limit. */
struct subject {
    const char *labels;
    const void *snapshot;
    const uint64_t *counts;
};

struct page {
    struct text *out;
    struct arena arena;
    const char *scope;
    const char *parent_scope; /* the label for what a subject belongs to, or NULL */
    ARRAY_OF(struct subject) subjects;
    char metric[96];
};

static void add_label(struct text *labels, const char *name, const char *value)
{
    text_printf(labels, "%s%s=\"", labels->length > 0 ? "," : "", name);
    for (; *value; value++) {
        if (*value == '"' || *value == '\\' || *value == '\n')
            text_add_string(labels, "\\");
        text_add_repeated(labels, *value == '\n' ? 'n' : *value, 1);
    }
    text_add_string(labels, "\"");
}

static void begin_scope(struct page *page, const char *scope, size_t max_subjects)
{
    page->scope = scope;
    page->subjects.items = arena_allocate(&page->arena, max_subjects, sizeof(struct subject));
    page->subjects.count = 0;
}

static void add_subject(struct page *page, const char *parent, const char *name,
                        const void *snapshot, const uint64_t *counts)
{
    struct text labels = {0};
    if (parent)
        add_label(&labels, page->parent_scope, parent);
    add_label(&labels, page->scope, name);
    const char *kept = arena_copy(&page->arena, text_slice(&labels));
    page->arena.failed |= labels.failed;
    if (!page->arena.failed)
        page->subjects.items[page->subjects.count++] = (struct subject){kept, snapshot, counts};
    text_free(&labels);
}

static void begin_metric(struct page *page, const char *name, const char *type, const char *help)
{
    bool is_counter = strcmp(type, "counter") == 0;
    snprintf(page->metric, sizeof page->metric, "evenkeel_%s%s%s%s", page->scope,
             *page->scope ? "_" : "", name, is_counter ? "_total" : "");
    text_printf(page->out, "# HELP %s %s.\n# TYPE %s %s\n", page->metric, help, page->metric, type);
}

/* Avoids printf for speed, since a large pool has hundreds of thousands of samples. */
static void put_count(struct page *page, const struct subject *subject, const char *label,
                      const char *value, uint64_t count)
{
    const char *parts[] = {page->metric, "{", subject->labels, ",", label, "=\"", value, "\""};
    for (size_t i = 0; i < (value ? LENGTH_OF(parts) : 3); i++)
        text_add_string(page->out, parts[i]);
    text_add_string(page->out, "} ");
    text_add_number(page->out, count, 10, 0);
    text_add_string(page->out, "\n");
}

static void put_counters(struct page *page, struct counter_kinds kinds)
{
    for (size_t first = 0, size; first < kinds.count; first += size) {
        size = counter_family_size(kinds, first);
        begin_metric(page, kinds.items[first].name, "counter", kinds.items[first].help);
        ARRAY_EACH (subject, page->subjects) {
            for (size_t i = first; i < first + size; i++)
                put_count(page, subject, counter_label(&kinds.items[i]), kinds.items[i].cause,
                          subject->counts[i]);
        }
    }
}

static void put_real(struct page *page, const struct subject *subject, double value)
{
    if (!isnan(value))
        text_printf(page->out, "%s{%s} %.15g\n", page->metric, subject->labels, value);
}

/* `value` is an expression in `it`, the snapshot of each subject in turn. */
#define PUT_GAUGE(page, type, name, value, help) \
    do {                                         \
        begin_metric(page, name, "gauge", help); \
        ARRAY_EACH (subject, (page)->subjects) { \
            const type *it = subject->snapshot;  \
            put_real(page, subject, value);      \
        }                                        \
    } while (0)

/* A histogram is left out until its first observation, which saves about twenty lines for each idle
 * backend. */
static void put_histograms(struct page *page, size_t offset, const char *help)
{
    begin_metric(page, "latency_seconds", "histogram", help);
    ARRAY_EACH (subject, page->subjects) {
        const struct histogram *latency = (const void *)((const char *)subject->snapshot + offset);
        uint64_t count = histogram_count(latency, HISTOGRAM_BUCKETS - 1);
        if (count == 0)
            continue;
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            text_printf(page->out, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", page->metric,
                        subject->labels, histogram_bounds[i].seconds, histogram_count(latency, i));
        text_printf(page->out, "%s_sum{%s} %.15g\n%s_count{%s} %" PRIu64 "\n", page->metric,
                    subject->labels, histogram_sum_seconds(latency), page->metric, subject->labels,
                    count);
    }
}

static void put_single(struct page *page, const char *name, bool is_counter, double value,
                       const char *help)
{
    begin_metric(page, name, is_counter ? "counter" : "gauge", help);
    text_printf(page->out, "%s %.15g\n", page->metric, value);
}

static void put_daemon(struct page *page, const struct snapshot *snapshot)
{
    begin_scope(page, "", 0);
    begin_metric(page, "build_info", "gauge", "The running version, as a label");
    text_printf(page->out, "%s{version=\"%s\"} 1\n", page->metric, EVENKEEL_VERSION);
    put_single(page, "ready", false, snapshot->ready, "Whether the daemon is ready for traffic");
    put_single(page, "uptime_seconds", false, to_seconds(snapshot->uptime), "Time since the start");
    put_single(page, "workers", false, (double)snapshot->workers.count, "Worker threads");
    put_single(page, "generation", false, (double)snapshot->generation,
               "The configuration in force, counted from 1");
    put_single(page, "generations_alive", false, (double)snapshot->generations_alive,
               "Configurations still in memory");
    put_single(page, "reload_ok", false, !snapshot->reload.error,
               "Whether the last reload was applied");
    put_single(page, "reload_needs_restart", false, !!snapshot->reload.needs_restart,
               "Whether the file has settings that only a restart will apply");
    put_single(page, "reload_failures", true, (double)snapshot->reload.failures,
               "Reloads that were refused");
    put_single(page, "dropped_log_lines", true, (double)snapshot->dropped_log_lines,
               "Log lines lost because stderr was too slow, or syslog failed");
    put_single(page, "dropped_access_records", true, (double)snapshot->dropped_access_records,
               "Access log records lost to a slow or full disk, or because syslog failed");
    put_single(page, "exported_spans", true, (double)snapshot->exported_spans,
               "Spans that the collector has taken");
    put_single(page, "dropped_spans", true, (double)snapshot->dropped_spans,
               "Spans lost to a slow or failing collector");
    put_single(page, "buffer_memory_bytes", false, (double)snapshot->buffered_in_memory,
               "Bytes of buffered bodies that are in memory");
    put_single(page, "buffer_disk_bytes", false, (double)snapshot->buffered_on_disk,
               "Bytes of buffered bodies that are in temporary files");
    size_t failing = 0;
    ARRAY_EACH (name, snapshot->names)
        failing += name->error != NULL;
    put_single(page, "dns_names_failing", false, (double)failing, "Names whose last lookup failed");
    if (!snapshot->redis.is_used)
        return;
    put_single(page, "redis_up", false, snapshot->redis.is_up,
               "Whether every worker reaches Redis");
    put_single(page, "redis_outages", true, (double)snapshot->redis.outages,
               "Times that Redis was lost");
}

static void put_listeners(struct page *page, const struct snapshot *snapshot)
{
    begin_scope(page, "listener", snapshot->listeners.count);
    ARRAY_EACH (listener, snapshot->listeners)
        add_subject(page, NULL, listener->name, listener, listener->counts);
    PUT_GAUGE(page, struct listener_snapshot, "active", it->active, "Open client connections");
    PUT_GAUGE(page, struct listener_snapshot, "routes_omitted", (double)it->routes_omitted,
              "Routes that have no series of their own, and are summed");
    put_counters(page, listener_counters);
    put_histograms(page, offsetof(struct listener_snapshot, latency), CLIENT_LATENCY_HELP);
}

/* A backend may send hundreds of statuses, so only the standard ones get a series each. */
static bool is_standard_status(unsigned status)
{
    static const unsigned highest[] = {103, 208, 308, 431, 511};
    return status == 451 || (status < OTHER_STATUS && status <= highest[status / 100 - 1]);
}

static void put_route_statuses(struct page *page)
{
    begin_metric(page, "responses_by_status", "counter", "Responses, by their exact status");
    ARRAY_EACH (subject, page->subjects) {
        const struct route_snapshot *route = subject->snapshot;
        uint64_t other = 0;
        ARRAY_EACH (each, route->statuses) {
            char status[12];
            snprintf(status, sizeof status, "%u", each->status);
            if (is_standard_status(each->status))
                put_count(page, subject, "status", status, each->count);
            else
                other += each->count;
        }
        if (other > 0)
            put_count(page, subject, "status", "other", other);
    }
}

/* The classes are there from a route's first response on, so that a rate sees its first error. */
static void put_route_family(struct page *page, size_t first)
{
    const struct counter_kind *kinds = listener_counters.items;
    size_t end = first + counter_family_size(listener_counters, first);
    const char *label = counter_label(&kinds[first]);
    begin_metric(page, kinds[first].name, "counter", kinds[first].help);
    ARRAY_EACH (subject, page->subjects) {
        const struct route_snapshot *route = subject->snapshot;
        for (size_t i = first; i < end; i++) {
            if (route->counts[i] > 0 || (first == LISTENER_1XX && route->statuses.count > 0))
                put_count(page, subject, label, kinds[i].cause, route->counts[i]);
        }
    }
}

static void put_route_arrivals(struct page *page, bool is_tcp)
{
    begin_metric(page, is_tcp ? "connections" : "requests", "counter",
                 is_tcp ? "TCP connections that took the route"
                        : "HTTP requests that took the route");
    ARRAY_EACH (subject, page->subjects) {
        const struct route_snapshot *route = subject->snapshot;
        if (route->is_tcp == is_tcp)
            put_count(page, subject, NULL, NULL,
                      route->counts[is_tcp ? LISTENER_ACCEPTED : LISTENER_REQUESTS]);
    }
}

static void put_routes(struct page *page, const struct snapshot *snapshot)
{
    size_t count = 0;
    ARRAY_EACH (listener, snapshot->listeners)
        count += listener->routes.count;
    begin_scope(page, "route", count);
    page->parent_scope = "listener";
    ARRAY_EACH (listener, snapshot->listeners) {
        ARRAY_EACH (route, listener->routes)
            add_subject(page, listener->name, route->name, route, route->counts);
    }
    put_route_arrivals(page, false);
    put_route_arrivals(page, true);
    put_route_family(page, LISTENER_1XX);
    put_route_statuses(page);
    for (size_t i = 0; i < LENGTH_OF(route_families); i++)
        put_route_family(page, route_families[i]);

    begin_metric(page, "cache_requests", "counter", "Requests that went to the route's cache");
    ARRAY_EACH (subject, page->subjects) {
        const uint64_t *results = ((const struct route_snapshot *)subject->snapshot)->cache_results;
        for (size_t i = 0; i < CACHE_RESULT_COUNT; i++) {
            if (results[i] > 0)
                put_count(page, subject, "result", cache_counters.items[i].cause, results[i]);
        }
    }
    put_histograms(page, offsetof(struct route_snapshot, latency), CLIENT_LATENCY_HELP);
}

/* `offset` is that of an array in the snapshot of each subject. */
static void put_by_priority(struct page *page, size_t offset)
{
    ARRAY_EACH (subject, page->subjects) {
        const uint64_t *counts = (const void *)((const char *)subject->snapshot + offset);
        for (enum priority priority = PRIORITY_LOW; priority < PRIORITY_COUNT; priority++)
            put_count(page, subject, "priority", priority_name(priority), counts[priority]);
    }
}

static void put_pools(struct page *page, const struct snapshot *snapshot)
{
    begin_scope(page, "pool", snapshot->pools.count);
    ARRAY_EACH (pool, snapshot->pools)
        add_subject(page, NULL, pool->name, pool, pool->counts);
    PUT_GAUGE(page, struct pool_snapshot, "queued", (double)sum_of_priorities(it->queued),
              "Clients waiting for a backend");
    begin_metric(page, "queued_by_priority", "gauge",
                 "Clients of each priority waiting for a backend");
    put_by_priority(page, offsetof(struct pool_snapshot, queued));
    PUT_GAUGE(page, struct pool_snapshot, "shedding", it->shedding_reason != NULL,
              "Whether the pool is overloaded and turns clients away");
    PUT_GAUGE(page, struct pool_snapshot, "shedding_seconds",
              it->shedding_reason ? to_seconds(it->time_shedding) : NAN,
              "Time since the pool began to shed; absent while it does not");
    begin_metric(page, "shed", "counter", "Clients that overload control turned away");
    put_by_priority(page, offsetof(struct pool_snapshot, shed));
    put_counters(page, pool_counters);
}

static void put_states(struct page *page)
{
    begin_metric(page, "state", "gauge",
                 "1 for the state that the backend is in, 0 for the others");
    ARRAY_EACH (subject, page->subjects) {
        const struct backend_snapshot *backend = subject->snapshot;
        for (enum backend_status state = 0; state < BACKEND_STATE_COUNT; state++)
            put_count(page, subject, "state", backend_state_names[state], backend->state == state);
    }
}

static void put_backends(struct page *page, const struct snapshot *snapshot)
{
    size_t count = 0;
    ARRAY_EACH (pool, snapshot->pools)
        count += pool->backends.count;
    begin_scope(page, "backend", count);
    page->parent_scope = "pool";
    ARRAY_EACH (pool, snapshot->pools) {
        ARRAY_EACH (backend, pool->backends)
            add_subject(page, pool->name, backend->name, backend, backend->counts);
    }
    put_states(page);
    PUT_GAUGE(page, struct backend_snapshot, "state_seconds", to_seconds(it->time_in_state),
              "Time since the backend's state last changed");
    PUT_GAUGE(page, struct backend_snapshot, "weight", it->weight, "The backend's weight");
    PUT_GAUGE(page, struct backend_snapshot, "strength", it->strength,
              "How much of its share a slow start or an agent leaves the backend");
    PUT_GAUGE(page, struct backend_snapshot, "intended_share", it->intended_share,
              "The part of the pool's picks that weights and states give the backend");
    PUT_GAUGE(page, struct backend_snapshot, "overridden", it->override != NULL,
              "Whether the operator has overridden the backend");
    PUT_GAUGE(page, struct backend_snapshot, "active", it->active, "Work in flight");
    PUT_GAUGE(page, struct backend_snapshot, "abandoned_active", it->abandoned_active,
              "Requests that the backend still works on, though no client waits for them");
    PUT_GAUGE(page, struct backend_snapshot, "concurrency_limit",
              it->concurrency_limit != 0 ? (double)it->concurrency_limit : NAN,
              "The limit that overload control has found; absent while there is none");
    PUT_GAUGE(page, struct backend_snapshot, "stalled", it->is_stalled,
              "Whether the backend fails to serve its clients while its peers serve theirs");
    PUT_GAUGE(page, struct backend_snapshot, "load", it->load,
              "The load that the backend reports; absent while unknown");
    put_counters(page, backend_counters);
    put_histograms(page, offsetof(struct backend_snapshot, latency),
                   "Time to the head of a response, or for TCP, to connect");
}

static void put_limits(struct page *page, const struct snapshot *snapshot)
{
    begin_scope(page, "limit", snapshot->limits.count);
    ARRAY_EACH (limit, snapshot->limits)
        add_subject(page, NULL, limit->name, limit, limit->counts);
    PUT_GAUGE(page, struct limit_snapshot, "keys", (double)it->keys, "Keys that are counted apart");
    PUT_GAUGE(page, struct limit_snapshot, "waiting", (double)it->waiting, "Arrivals in the queue");
    put_counters(page, limit_counters);
}

static void put_applications(struct page *page, const struct snapshot *snapshot)
{
    begin_scope(page, "application", snapshot->applications.count);
    ARRAY_EACH (application, snapshot->applications)
        add_subject(page, NULL, application->name, application, application->counts);
    put_counters(page, application_counters);
}

static void put_caches(struct page *page, const struct snapshot *snapshot)
{
    begin_scope(page, "cache", snapshot->caches.count);
    ARRAY_EACH (cache, snapshot->caches)
        add_subject(page, NULL, cache->name, cache, cache->counts);
    PUT_GAUGE(page, struct cache_snapshot, "objects", (double)it->objects, "Objects in memory");
    PUT_GAUGE(page, struct cache_snapshot, "bytes", (double)it->bytes,
              "Memory in use, overhead included");
    PUT_GAUGE(page, struct cache_snapshot, "size_bytes", (double)it->size,
              "The most that it may use");
    PUT_GAUGE(page, struct cache_snapshot, "disk_objects", (double)it->disk.objects,
              "Objects on disk, with disk_size");
    PUT_GAUGE(page, struct cache_snapshot, "disk_bytes", (double)it->disk.bytes,
              "Disk space in use, with disk_size");
    PUT_GAUGE(page, struct cache_snapshot, "disk_size_bytes", (double)it->disk.size,
              "The most disk space that it may use");
    PUT_GAUGE(page, struct cache_snapshot, "disk_index_bytes", (double)it->disk.index_bytes,
              "The part of its memory that is the index of the disk");
    PUT_GAUGE(page, struct cache_snapshot, "disk_unwritten", (double)it->disk.unwritten,
              "Objects that wait to be written");
    PUT_GAUGE(page, struct cache_snapshot, "disk_loading", it->disk.is_loading,
              "Whether its folder is being read");
    put_counters(page, cache_counters);
}

static void put_links(struct page *page, const struct snapshot *snapshot)
{
    begin_scope(page, "table", snapshot->links.count);
    ARRAY_EACH (table, snapshot->links)
        add_subject(page, NULL, table->name, table, table->counts);
    page->scope = "links";
    PUT_GAUGE(page, struct links_snapshot, "stored", (double)it->links, "Short links in the table");
    put_counters(page, links_counters);
}

static void put_certificate_info(struct page *page)
{
    begin_metric(page, "info", "gauge", "Always 1, with the source, the names and the last error");
    struct text labels = {0};
    struct text names = {0};
    ARRAY_EACH (subject, page->subjects) {
        const struct certificate_snapshot *it = subject->snapshot;
        text_truncate(&labels, 0);
        text_truncate(&names, 0);
        certificate_add_names(&names, it, " ");
        add_label(&labels, "source", certificate_source_names[it->source]);
        add_label(&labels, "names", text_string(&names));
        add_label(&labels, "error", it->error ? it->error : "");
        text_printf(page->out, "%s{%s,%s} 1\n", page->metric, subject->labels,
                    text_string(&labels));
    }
    page->out->failed |= labels.failed || names.failed;
    text_free(&labels);
    text_free(&names);
}

static void put_certificates(struct page *page, const struct snapshot *snapshot, bool is_trust)
{
    begin_scope(page, "file", snapshot->certificates.count);
    ARRAY_EACH (certificate, snapshot->certificates) {
        if (is_client_trust(certificate) == is_trust)
            add_subject(page, NULL, certificate->file, certificate, NULL);
    }
    page->scope = is_trust ? "client_trust" : "certificate";
    PUT_GAUGE(page, struct certificate_snapshot, "days_left", it->days_left,
              is_trust ? "Days until a revocation list expires"
                       : "Days until a certificate that is in use expires");
    PUT_GAUGE(page, struct certificate_snapshot, "lifetime_seconds",
              it->expires_at ? difftime(it->expires_at, it->valid_from) : NAN,
              "Time from the start of its validity to the end");
    PUT_GAUGE(page, struct certificate_snapshot, "failing", it->error != NULL,
              "Whether the last try to get it, or to take up its file, failed");
    if (!is_trust)
        PUT_GAUGE(page, struct certificate_snapshot, "missing",
                  it->source == SOURCE_ACME && it->expires_at == 0,
                  "Whether ACME has yet to obtain it");
    put_certificate_info(page);
}

void snapshot_as_prometheus(const struct snapshot *snapshot, struct text *out)
{
    struct page page = {.out = out};
    put_daemon(&page, snapshot);
    put_listeners(&page, snapshot);
    put_routes(&page, snapshot);
    put_pools(&page, snapshot);
    put_backends(&page, snapshot);
    put_limits(&page, snapshot);
    put_applications(&page, snapshot);
    put_caches(&page, snapshot);
    put_links(&page, snapshot);
    put_certificates(&page, snapshot, false);
    put_certificates(&page, snapshot, true);
    out->failed |= page.arena.failed;
    arena_free(&page.arena);
}
