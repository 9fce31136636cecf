/* Writes the state that an upgrade passes to the new process. */
#include <inttypes.h>

#include "daemon/runtime/state.h"
#include "daemon/runtime/state_entries.h"
#include "daemon/runtime/state_jwks.h"

static void begin_line(struct text *out, const char *kind, const char *name, const char *other_name)
{
    text_add_string(out, kind);
    words_add(out, name);
    if (other_name)
        words_add(out, other_name);
}

_Static_assert((int)BACKEND_COUNTER_COUNT <= LISTENER_COUNTER_COUNT &&
                   (int)LIMIT_COUNTER_COUNT <= LISTENER_COUNTER_COUNT &&
                   (int)CACHE_COUNTER_COUNT <= LISTENER_COUNTER_COUNT &&
                   (int)LINKS_COUNTER_COUNT <= LISTENER_COUNTER_COUNT &&
                   (int)APPLICATION_COUNTER_COUNT <= LISTENER_COUNTER_COUNT,
               "write_counters has room for a listener's");

/* Counters are written by name and not by position, since the next version may have different
 * ones. */
static void write_counters(struct counter_kinds kinds, const struct counters *counters,
                           struct text *out)
{
    uint64_t counts[LISTENER_COUNTER_COUNT];
    counters_read(counters, kinds.count, counts);
    for (size_t i = 0; i < kinds.count; i++) {
        if (counts[i] > 0)
            text_printf(out, "count %s %s %" PRIu64 "\n", kinds.items[i].name,
                        kinds.items[i].cause ? kinds.items[i].cause : "-", counts[i]);
    }
}

static void write_latency(const struct counters *cells, struct text *out)
{
    struct histogram histogram;
    histogram_read(cells, &histogram);
    for (size_t i = 0; i <= HISTOGRAM_BUCKETS; i++) {
        if (histogram.cells[i] > 0)
            text_printf(out, "latency %s %" PRIu64 "\n",
                        i < HISTOGRAM_BUCKETS ? histogram_bounds[i].seconds : "sum",
                        histogram.cells[i]);
    }
}

static void write_backend(const struct endpoint *endpoint, struct text *out)
{
    begin_line(out, "backend", endpoint->backend->record.name, NULL);
    text_add_string(out, "\n");
    write_counters(backend_counters, &endpoint->backend->counters, out);
    write_latency(&endpoint->backend->latency, out);

    pthread_mutex_lock(&endpoint->backend->pool->lock);
    if (endpoint->verdict != VERDICT_CHECKING) {
        begin_line(out, "health", address_format(&endpoint->address).string, NULL);
        text_printf(out, " %" PRIx64 " %s %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %s %u %d",
                    endpoint->check_id, endpoint->verdict == VERDICT_UP ? "up" : "down",
                    endpoint->changed_at, endpoint->ejected_until, endpoint->backoff,
                    endpoint->slow_start_at, admin_state_names[endpoint->agent_state],
                    endpoint->percent, endpoint->agent_says_down);
        words_add(out, text_string(&endpoint->reason));
        text_add_string(out, "\n");
    }
    pthread_mutex_unlock(&endpoint->backend->pool->lock);
}

static void write_observations(const struct runtime *runtime, struct text *out)
{
    const struct generation *generation = runtime->current;
    text_printf(out, "generation %" PRIu64 "\n", runtime->files_applied);
    ARRAY_EACH (frontend, generation->frontends) {
        begin_line(out, "listener", frontend->config->section.name, NULL);
        text_add_string(out, "\n");
        write_counters(listener_counters, &frontend->listener->counters, out);
        write_latency(&frontend->listener->latency, out);
    }
    ARRAY_EACH (pool, generation->pools) {
        begin_line(out, "pool", pool->config->section.name, NULL);
        text_printf(out, " %" PRIu64 "\n", pool->state->cursors[TIER_MAIN]);
        ARRAY_EACH (backend, pool->backends)
            write_backend(backend->endpoint, out);
    }
    ARRAY_EACH (limit, generation->limits) {
        begin_line(out, "limit", limit->config->section.name, NULL);
        text_printf(out, " %" PRIx64 "\n", limit->state->secret);
        write_counters(limit_counters, &limit->state->counters, out);
    }
    ARRAY_EACH (application, generation->applications) {
        begin_line(out, "application", application->config->section.name, NULL);
        text_add_string(out, "\n");
        write_counters(application_counters, &application->state->counters, out);
    }
    ARRAY_EACH (cache, generation->caches) {
        begin_line(out, "cache", (*cache)->record.name, NULL);
        text_add_string(out, "\n");
        write_counters(cache_counters, &(*cache)->counters, out);
    }
    ARRAY_EACH (table, generation->links) {
        begin_line(out, "links", (*table)->record.name, NULL);
        text_add_string(out, "\n");
        write_counters(links_counters, &(*table)->counters, out);
    }
}

void state_write(const struct runtime *runtime, nanos now, struct text *out)
{
    text_printf(out, STATE_HEADING " %d\n", STATE_VERSION_ONE_BLOCK);
    struct state_entries entries;
    if (state_entries_init(&entries, runtime, 0))
        state_entries_write(&entries, limit_time(now), out);
    else
        out->failed = true;
    state_entries_free(&entries);
    write_observations(runtime, out);
    state_write_jwks(runtime, out);
}
