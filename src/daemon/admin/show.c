/* The read-only commands and pages: stats, metrics, readiness and request samples. */
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "buffer/budget.h"
#include "daemon/admin/commands.h"
#include "daemon/admin/status_page.h"
#include "daemon/runtime/report.h"

static const char *unless_empty(const struct text *text)
{
    return text->length > 0 || text->failed ? text_string(text) : NULL;
}

static void render(const struct daemon *daemon, void (*as)(const struct snapshot *, struct text *),
                   enum route_view route_view, struct text *out)
{
    nanos now = clock_now();
    const struct history_timer *history = &daemon->history;
    struct snapshot snapshot = {
        .route_view = route_view,
        .history = {history->runtime != NULL, MIN(history->intervals, HISTORY_LENGTH),
                    now - history->ended_at},
        .pid = getpid(),
        .ready = daemon->phase == PHASE_READY,
        .uptime = now - daemon->started_at,
        .dropped_log_lines = log_dropped_lines(),
        .dropped_access_records = access_log_dropped(daemon->workers.access_log),
        .exported_spans = exporter_counts(daemon->workers.exporter).exported,
        .dropped_spans = exporter_counts(daemon->workers.exporter).dropped,
        .buffered_in_memory = budget_usage().memory,
        .buffered_on_disk = budget_usage().disk,
        .redis = {config_uses_redis(daemon->runtime.current->config),
                  daemon->workers.redis.workers_down == 0, daemon->workers.redis.outages},
        .reload = {unless_empty(&daemon->reload_error), unless_empty(&daemon->needs_restart),
                   daemon->reload_failures},
    };
    runtime_report(&daemon->runtime, &snapshot, now);
    certificate_list_report(&daemon->certificates.listed, &snapshot);
    snapshot.workers.items =
        arena_allocate(&snapshot.arena, daemon->workers.count, sizeof *snapshot.workers.items);
    snapshot.events = events_copy(&snapshot.arena);
    if (!snapshot.arena.failed) {
        ARRAY_EACH (worker, daemon->workers)
            snapshot.workers.items[snapshot.workers.count++] =
                (struct worker_snapshot){worker->context.active, worker->context.served};
        as(&snapshot, out);
    }
    out->failed |= snapshot.arena.failed;
    arena_free(&snapshot.arena);
}

bool show_table(void *daemon, const struct words *words UNUSED, struct text *out)
{
    render(daemon, snapshot_as_table, ROUTES_LISTED, out);
    return true;
}

bool show_json(void *daemon, const struct words *words UNUSED, struct text *out)
{
    render(daemon, snapshot_as_json, ROUTES_LISTED, out);
    return true;
}

bool show_whole_table(void *daemon, const struct words *words UNUSED, struct text *out)
{
    render(daemon, snapshot_as_table, ROUTES_ALL, out);
    return true;
}

bool show_whole_json(void *daemon, const struct words *words UNUSED, struct text *out)
{
    render(daemon, snapshot_as_json, ROUTES_ALL, out);
    return true;
}

bool show_metrics(void *daemon, const struct words *words UNUSED, struct text *out)
{
    render(daemon, snapshot_as_prometheus, ROUTES_FOR_METRICS, out);
    return true;
}

static bool render_certificates(const struct daemon *daemon,
                                void (*as)(const struct snapshot *, struct text *),
                                struct text *out)
{
    struct snapshot snapshot = {0};
    certificate_list_report(&daemon->certificates.listed, &snapshot);
    as(&snapshot, out);
    out->failed |= snapshot.arena.failed;
    arena_free(&snapshot.arena);
    return true;
}

bool show_certificates(void *daemon, const struct words *words UNUSED, struct text *out)
{
    return render_certificates(daemon, certificates_as_table, out);
}

bool show_certificates_as_json(void *daemon, const struct words *words UNUSED, struct text *out)
{
    return render_certificates(daemon, certificates_as_json, out);
}

bool show_readiness(void *context, const struct words *words UNUSED, struct text *out)
{
    const struct daemon *daemon = context;
    text_add_string(out, daemon->phase == PHASE_READY      ? "ready\n"
                         : daemon->phase == PHASE_STARTING ? "starting\n"
                                                           : "draining\n");
    return daemon->phase == PHASE_READY;
}

static bool show_sample(struct daemon *daemon, bool by_duration,
                        void (*as)(const struct request_samples *, nanos, struct text *),
                        struct text *out)
{
    struct recent *copies = workers_copy_recent(&daemon->workers);
    struct request_samples samples;
    if (copies && recent_merge(copies, daemon->workers.count, by_duration, clock_now(), &samples))
        as(&samples, clock_now(), out);
    else
        out->failed = true;
    free(copies);
    return true;
}

bool show_requests(void *daemon, const struct words *words UNUSED, struct text *out)
{
    return show_sample(daemon, false, request_samples_as_table, out);
}

bool show_requests_as_json(void *daemon, const struct words *words UNUSED, struct text *out)
{
    return show_sample(daemon, false, request_samples_as_json, out);
}

bool show_slow(void *daemon, const struct words *words UNUSED, struct text *out)
{
    return show_sample(daemon, true, request_samples_as_table, out);
}

bool show_slow_as_json(void *daemon, const struct words *words UNUSED, struct text *out)
{
    return show_sample(daemon, true, request_samples_as_json, out);
}

bool show_page(void *daemon UNUSED, const struct words *words UNUSED, struct text *out)
{
    text_add_string(out, status_page);
    return true;
}
