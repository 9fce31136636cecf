/* Renders a snapshot as tables for people to read. */
#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "observe/end_reason.h"
#include "observe/grid.h"
#include "observe/snapshot.h"

#define MAX_FAILURES_SHOWN 10

static struct duration_text rounded(nanos span)
{
    nanos step = span >= DAY ? HOUR : span >= HOUR ? MINUTE : SECOND;
    return duration_format(span - span % step);
}

static void add_bytes(struct grid *grid, uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < LENGTH_OF(units); unit++)
        amount /= 1000;
    grid_add(grid, "%.*f%s", unit > 0, amount, units[unit]);
}

static void add_quantile(struct grid *grid, const struct histogram *latency, double quantile)
{
    double seconds = histogram_quantile(latency, quantile);
    if (isnan(seconds))
        grid_add(grid, "-");
    else
        grid_add(grid, "%.3g%s", seconds < 1 ? seconds * 1000 : seconds, seconds < 1 ? "ms" : "s");
}

static void put_daemon(const struct snapshot *snapshot, struct text *out)
{
    text_printf(out, "evenkeel %s, generation %" PRIu64 ", %zu worker%s, running for %s%s\n",
                EVENKEEL_VERSION, snapshot->generation, snapshot->workers.count,
                snapshot->workers.count == 1 ? "" : "s", rounded(snapshot->uptime).string,
                snapshot->ready ? "" : ", not ready");
    if (snapshot->reload.error)
        text_printf(out, "\nThe last reload was refused:\n%s\n", snapshot->reload.error);
    if (snapshot->reload.needs_restart)
        text_printf(out, "\n%s\n", snapshot->reload.needs_restart);
}

static void put_failing_names(const struct snapshot *snapshot, struct text *out)
{
    ARRAY_EACH (name, snapshot->names) {
        if (!name->error)
            continue;
        text_add_string(out, "\nThe last lookup of ");
        text_add_printable(out, slice_of(name->name));
        text_printf(out, " failed: %s\n", name->error);
    }
}

static void put_certificate_problems(const struct snapshot *snapshot, struct text *out)
{
    ARRAY_EACH (certificate, snapshot->certificates) {
        if (certificate->days_left <= 0) {
            text_printf(out, "\nThe %s in ",
                        is_client_trust(certificate) ? "revocation list" : "certificate");
            text_add_printable(out, slice_of(certificate->file));
            text_add_string(out, " has expired; renew it\n");
        }
        if (certificate->error) {
            text_add_string(out, "\nRenewing ");
            text_add_printable(out, slice_of(certificate->file));
            text_printf(out, " failed: %s\n", certificate->error);
        }
    }
}

static void put_listeners(const struct snapshot *snapshot, struct text *out)
{
    struct grid grid = {.alignment = "lrrrrrrrrrr"};
    grid_add(&grid, "LISTENER\tACTIVE\tACCEPTED\tREJECTED\tREQUESTS\t4XX\t5XX\tP50\tP99\tIN\tOUT");
    ARRAY_EACH (listener, snapshot->listeners) {
        grid_add_text(&grid, listener->name);
        grid_add(&grid, "%u\t%" PRIu64 "\t%" PRIu64, listener->active,
                 listener->counts[LISTENER_ACCEPTED],
                 counter_family_total(listener_counters, REJECTED_LIMIT, listener->counts));
        grid_add(&grid, "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64, listener->counts[LISTENER_REQUESTS],
                 listener->counts[LISTENER_4XX], listener->counts[LISTENER_5XX]);
        add_quantile(&grid, &listener->latency, 0.5);
        add_quantile(&grid, &listener->latency, 0.99);
        add_bytes(&grid, listener->counts[LISTENER_BYTES_IN]);
        add_bytes(&grid, listener->counts[LISTENER_BYTES_OUT]);
    }
    text_add_string(out, "\n");
    grid_finish(&grid, out);
}

static void add_route(struct grid *grid, const struct route_snapshot *route)
{
    const uint64_t *counts = route->counts;
    grid_add_text(grid, route->name);
    grid_add(grid, "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64,
             counts[route->is_tcp ? LISTENER_ACCEPTED : LISTENER_REQUESTS], counts[LISTENER_4XX],
             counts[LISTENER_5XX], counter_family_total(listener_counters, REJECTED_LIMIT, counts),
             counter_family_total(listener_counters, ABORTED_CLIENT_LEFT, counts));
    add_quantile(grid, &route->latency, 0.5);
    add_quantile(grid, &route->latency, 0.99);

    const uint64_t *results = route->cache_results;
    uint64_t lookups = counter_family_total(cache_counters, CACHE_HIT, results);
    if (lookups > 0)
        grid_add(grid, "%" PRIu64 "%%",
                 100 * (results[CACHE_HIT] + results[CACHE_COLLAPSED]) / lookups);
    else
        grid_add(grid, "-");
    ARRAY_EACH (pool, route->pools) {
        text_add_string(&grid->cells, pool > route->pools.items ? ", " : "");
        text_add_printable(&grid->cells, slice_of(*pool));
    }
    grid_add_text(grid, route->pools.count > 0 ? "" : "-");
}

static void put_routes(const struct listener_snapshot *listener, struct text *out)
{
    text_printf(out, "\nroutes of %s", listener->name);
    if (listener->routes_omitted > 0)
        text_printf(out, ": %zu are summed as " OTHER_ROUTES, listener->routes_omitted);
    text_add_string(out, "\n");
    struct grid grid = {.alignment = "lrrrrrrrrl"};
    grid_add(&grid, "ROUTE\t%s\t4XX\t5XX\tREJECTED\tABORTED\tP50\tP99\tHITS\tPOOL",
             listener->is_tcp ? "CONNECTIONS" : "REQUESTS");
    ARRAY_EACH (route, listener->routes)
        add_route(&grid, route);
    grid_finish(&grid, out);
}

static void add_name(struct grid *grid, const char *name)
{
    grid_add_text(grid, name && *name ? name : "-");
}

static void add_failure(struct grid *grid, const struct failure_row *row, nanos now)
{
    const struct failure *failure = &row->failure;
    grid_add(grid, "%" PRIu64 "\t%" PRIu64 "\t%s", row->counts.all, row->counts.last_minute,
             rounded(MAX(0, now - row->counts.latest_at)).string);
    add_name(grid, row->listener);
    add_name(grid, row->route);
    if (failure->grpc_status != 0)
        grid_add(grid, "grpc %s", failure_grpc_status(failure));
    else if (failure->status != 0)
        grid_add(grid, "%u", failure->status);
    else
        grid_add(grid, "-");
    add_name(grid, row->listener ? end_reason_name(failure->reason) : "(other)");
    add_name(grid, failure->pool.data);
    add_name(grid, failure->backend.data);
    add_name(grid, failure->limit.data);
}

static void put_failures(const struct snapshot *snapshot, struct text *out)
{
    struct failure_row other = {.counts = snapshot->failures.other};
    if (snapshot->failures.rows.count == 0 && other.counts.all == 0)
        return;
    struct grid grid = {.alignment = "rrrlllllll"};
    grid_add(&grid, "COUNT\tLAST 1M\tAGO\tLISTENER\tROUTE\tSTATUS\tREASON\tPOOL\tBACKEND\tLIMIT");
    ARRAY_EACH (row, snapshot->failures.rows) {
        if ((*row)->rank < MAX_FAILURES_SHOWN)
            add_failure(&grid, *row, snapshot->taken_at);
        else
            failure_counts_add(&other.counts, &(*row)->counts);
    }
    if (other.counts.all > 0)
        add_failure(&grid, &other, snapshot->taken_at);
    text_add_string(out, "\nfailures in the last 5 minutes\n");
    grid_finish(&grid, out);
}

static void add_backend(struct grid *grid, const struct backend_snapshot *backend)
{
    grid_add_text(grid, backend->name);
    bool is_failing = backend->state == STATE_UP && backend->is_failing;
    bool is_limited = backend_snapshot_is_limited(backend);
    const char *condition = backend->is_stalled ? " (stalled)" : is_limited ? " (limited)" : "";
    grid_add(grid, "%s%s%s%s%s\t%s\t%u\t%u\t%" PRIu64 "\t%" PRIu64,
             backend_state_names[backend->state], is_failing ? " (failing)" : "", condition,
             backend->backup ? " (backup)" : "", backend->override ? " (override)" : "",
             rounded(backend->time_in_state).string, backend->weight, backend->active,
             backend->counts[BACKEND_PICKS],
             counter_family_total(backend_counters, FAILED_REFUSED, backend->counts));
    add_quantile(grid, &backend->latency, 0.99);
    if (isnan(backend->load))
        grid_add(grid, "-");
    else
        grid_add(grid, "%.4g", backend->load);
    add_bytes(grid, backend->counts[BACKEND_BYTES_IN]);
    add_bytes(grid, backend->counts[BACKEND_BYTES_OUT]);
    if (backend->state != STATE_UP || is_failing || *condition) {
        grid_add_text(grid, backend->reason);
        return;
    }
    if (backend->last_failure)
        text_printf(&grid->cells,
                    "last failure %s ago: ", rounded(backend->time_since_failure).string);
    grid_add_text(grid, backend->last_failure ? backend->last_failure : "");
}

/* The total is broken down only if some of it has another priority than normal. */
static void put_by_priority(const char *what, const uint64_t *counts, struct text *out)
{
    uint64_t total = sum_of_priorities(counts);
    text_printf(out, ", %" PRIu64 " %s", total, what);
    if (total != counts[PRIORITY_NORMAL])
        text_printf(out, " (%" PRIu64 " low, %" PRIu64 " normal, %" PRIu64 " high)",
                    counts[PRIORITY_LOW], counts[PRIORITY_NORMAL], counts[PRIORITY_HIGH]);
}

static void put_pool_heading(const struct pool_snapshot *pool, struct text *out)
{
    const uint64_t *counts = pool->counts;
    uint64_t abandoned = 0;
    ARRAY_EACH (backend, pool->backends)
        abandoned += backend->abandoned_active;

    text_printf(out, "\npool %s: %s", pool->name, pool->balance ? pool->balance : "removed");
    put_by_priority("queued", pool->queued, out);
    if (sum_of_priorities(pool->shed) > 0)
        put_by_priority("shed", pool->shed, out);
    if (abandoned > 0)
        text_printf(out, ", %" PRIu64 " abandoned but still at backends", abandoned);
    text_add_string(out, "\n");
    if (counts[HEDGES_SENT] + counts[HEDGES_WITHHELD] > 0)
        text_printf(out,
                    "Requests: %" PRIu64 "; hedges: %" PRIu64 " sent, %" PRIu64 " won, %" PRIu64
                    " withheld\n",
                    counts[POOL_REQUESTS], counts[HEDGES_SENT], counts[HEDGES_WON],
                    counts[HEDGES_WITHHELD]);
    if (pool->shedding_reason)
        text_printf(out, "Overloaded for %s: %s\n", rounded(pool->time_shedding).string,
                    pool->shedding_reason);
}

static void put_pool(const struct pool_snapshot *pool, struct text *out)
{
    put_pool_heading(pool, out);
    struct grid grid = {.alignment = "llrrrrrrrrrl"};
    grid_add(&grid,
             "BACKEND\tSTATE\tFOR\tWEIGHT\tACTIVE\tPICKS\tFAILURES\tP99\tLOAD\tIN\tOUT\tREASON");
    ARRAY_EACH (backend, pool->backends)
        add_backend(&grid, backend);
    grid_finish(&grid, out);
}

static void put_limits(const struct snapshot *snapshot, struct text *out)
{
    struct grid grid = {.alignment = "lrrrr"};
    grid_add(&grid, "LIMIT\tADMITTED\tREJECTED\tWAITING\tKEYS");
    ARRAY_EACH (limit, snapshot->limits) {
        grid_add_text(&grid, limit->name);
        grid_add(&grid, "%" PRIu64 "\t%" PRIu64 "\t%zu\t%zu", limit->counts[LIMIT_ADMITTED],
                 limit->counts[LIMIT_REJECTED], limit->waiting, limit->keys);
    }
    text_add_string(out, "\n");
    grid_finish(&grid, out);
}

static void put_applications(const struct snapshot *snapshot, struct text *out)
{
    struct grid grid = {.alignment = "lrrrr"};
    grid_add(&grid, "APPLICATION\tREQUESTS\tFORBIDDEN\tLIMITED\t5XX");
    ARRAY_EACH (application, snapshot->applications) {
        const uint64_t *counts = application->counts;
        grid_add_text(&grid, application->name);
        grid_add(&grid, "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64,
                 counts[APPLICATION_REQUESTS], counts[APPLICATION_FORBIDDEN],
                 counts[APPLICATION_LIMITED], counts[APPLICATION_5XX]);
    }
    text_add_string(out, "\n");
    grid_finish(&grid, out);
}

static void put_caches(const struct snapshot *snapshot, struct text *out)
{
    struct grid grid = {.alignment = "lrrrrrrr"};
    grid_add(&grid, "CACHE\tOBJECTS\tFULL\tHITS\tSTALE\tMISSES\tPASSED\tEVICTED");
    ARRAY_EACH (cache, snapshot->caches) {
        const uint64_t *counts = cache->counts;
        grid_add(&grid, "%s\t%zu\t%zu%%", cache->name, cache->objects,
                 100 * cache->bytes / MAX(1, cache->size));
        grid_add(&grid, "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64,
                 counts[CACHE_HIT] + counts[CACHE_COLLAPSED], counts[CACHE_STALE],
                 counts[CACHE_MISSED] + counts[CACHE_REVALIDATED], counts[CACHE_PASSED],
                 counts[CACHE_EVICTED]);
    }
    text_add_string(out, "\n");
    grid_finish(&grid, out);
}

static void put_disk_tiers(const struct snapshot *snapshot, struct text *out)
{
    struct grid grid = {.alignment = "lrrrr"};
    bool has_rows = false;
    ARRAY_EACH (cache, snapshot->caches) {
        if (cache->disk.size == 0)
            continue;
        if (!has_rows)
            grid_add(&grid, "CACHE ON DISK\tOBJECTS\tFULL\tHITS\tEVICTED");
        has_rows = true;
        grid_add(&grid, "%s%s\t%zu\t%" PRIu64 "%%\t%" PRIu64 "\t%" PRIu64, cache->name,
                 cache->disk.is_loading ? " (loading)" : "", cache->disk.objects,
                 100 * cache->disk.bytes / cache->disk.size, cache->counts[CACHE_DISK_HITS],
                 cache->counts[CACHE_DISK_EVICTED]);
    }
    if (!has_rows)
        return;
    text_add_string(out, "\n");
    grid_finish(&grid, out);
}

static void put_links(const struct snapshot *snapshot, struct text *out)
{
    struct grid grid = {.alignment = "lrrr"};
    grid_add(&grid, "LINK TABLE\tLINKS\tHITS\tMISSES");
    ARRAY_EACH (table, snapshot->links) {
        grid_add_text(&grid, table->name);
        grid_add(&grid, "%zu\t%" PRIu64 "\t%" PRIu64, table->links, table->counts[LINKS_HITS],
                 table->counts[LINKS_MISSES]);
    }
    text_add_string(out, "\n");
    grid_finish(&grid, out);
}

void snapshot_as_table(const struct snapshot *snapshot, struct text *out)
{
    put_daemon(snapshot, out);
    put_failing_names(snapshot, out);
    put_certificate_problems(snapshot, out);
    put_listeners(snapshot, out);
    ARRAY_EACH (listener, snapshot->listeners) {
        if (listener->has_routes)
            put_routes(listener, out);
    }
    ARRAY_EACH (pool, snapshot->pools)
        put_pool(pool, out);
    if (snapshot->limits.count > 0)
        put_limits(snapshot, out);
    if (snapshot->redis.is_used && !snapshot->redis.is_up)
        text_add_string(out, "Redis is down, so shared limits follow on_redis_failure\n");
    if (snapshot->applications.count > 0)
        put_applications(snapshot, out);
    if (snapshot->caches.count > 0)
        put_caches(snapshot, out);
    put_disk_tiers(snapshot, out);
    if (snapshot->links.count > 0)
        put_links(snapshot, out);
    put_failures(snapshot, out);
}
