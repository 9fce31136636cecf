/* Up to MAX_LISTED_ROUTES routes are listed by name, and the rest of a listener's are summed.
 *
 * In the metrics that sum must be a counter, although routes enter and leave it. So it counts only
 * what each route did while it was in the sum: the listener's `other_routes_offset` gains the
 * totals of a route that leaves, and loses those of a route that enters. */
#include "daemon/runtime/report_routes.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"

#define WORK_HORIZON MINUTE

/* Each change of the list starts new series. So a route takes another's place only if its recent
 * work is this many times the other's, and this much more. */
#define FACTOR_TO_DISPLACE 4
#define MARGIN_TO_DISPLACE 60

struct ranked_route {
    const struct route *route;
    double score;
    bool is_chosen;
};

struct reporter {
    struct snapshot *snapshot;
    struct arena *arena;
    nanos now;
    struct table failing; /* by a route's id, its row of failures that stands out most */
    struct table names;   /* by a route's id, the name of each route in `failing` */
    ARRAY_OF(struct ranked_route) candidates; /* the routes of all listeners, in the file's order */
};

static struct listener *listener_of(const struct runtime *runtime,
                                    const struct listener_snapshot *listener)
{
    return table_get(&runtime->listeners.by_name, slice_of(listener->name));
}

/* A route that is named like one of the special rows gets one more parenthesis. */
static const char *shown_name(const struct route *route, struct arena *arena)
{
    static const char *const special[] = {NO_ROUTE, OTHER_ROUTES, REMOVED_ROUTES};
    const char *name = route->config->section.name;
    for (size_t i = 0; name[0] == '(' && i < LENGTH_OF(special); i++) {
        if (strcmp(name + strspn(name, "(") - 1, special[i]) == 0)
            return ARENA_JOIN(arena, SLICE("("), slice_of(name)).data;
    }
    return name;
}

static void gather_failures(const struct runtime *runtime, struct reporter *reporter)
{
    struct failure_report *report = &reporter->snapshot->failures;
    ARRAY_EACH (listener, reporter->snapshot->listeners)
        failure_report_add(report, listener->name, &listener_of(runtime, listener)->failures,
                           reporter->arena, reporter->now);
    failure_report_finish(report, reporter->arena);
    ARRAY_EACH (row, report->rows) {
        struct slice key = route_key(&(*row)->failure.route_id);
        if ((*row)->stands_out || !table_get(&reporter->failing, key))
            reporter->arena->failed |= !table_put(&reporter->failing, key, *row);
    }
}

static void name_failures(const struct runtime *runtime, struct reporter *reporter)
{
    ARRAY_EACH (each, reporter->snapshot->failures.rows) {
        struct failure_row *row = *each;
        const struct listener *listener =
            table_get(&runtime->listeners.by_name, slice_of(row->listener));
        const char *name = table_get(&reporter->names, route_key(&row->failure.route_id));
        if (row->failure.route_id != listener->no_route->id)
            row->route = name ? name : REMOVED_ROUTES;
    }
}

/* The work of about the last minute. It is an estimate if the stats are read less often. */
static double weigh(struct route_state *state, nanos now)
{
    uint64_t work = route_counters_work(&state->counters);
    double horizons = state->weighed_at ? (double)(now - state->weighed_at) / WORK_HORIZON : 0;
    state->recent_work = state->recent_work * exp(-horizons) +
                         (double)(work - MIN(work, state->work)) / MAX(1, horizons);
    state->work = work;
    state->weighed_at = now;
    return state->recent_work;
}

/* Returns zero for a route that has never been used. */
static double score(struct reporter *reporter, struct route_state *state)
{
    double work = weigh(state, reporter->now);
    const struct failure_row *failing = table_get(&reporter->failing, route_key(&state->id));
    if (failing && failing->stands_out)
        return INFINITY;
    if (state->work == 0)
        return 0;
    return 1 + (state->listing == LISTING_BY_NAME ? work * FACTOR_TO_DISPLACE + MARGIN_TO_DISPLACE
                                                  : work);
}

static int by_score(const void *first, const void *second)
{
    const struct ranked_route *a = *(struct ranked_route *const *)first;
    const struct ranked_route *b = *(struct ranked_route *const *)second;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : (a > b) - (a < b);
}

static void choose_best(struct reporter *reporter)
{
    struct ranked_route **used =
        arena_allocate(reporter->arena, reporter->candidates.count, sizeof(struct ranked_route *));
    if (!used)
        return;
    size_t count = 0;
    ARRAY_EACH (candidate, reporter->candidates) {
        candidate->score = score(reporter, candidate->route->state);
        if (candidate->score > 0)
            used[count++] = candidate;
    }
    qsort(used, count, sizeof(struct ranked_route *), by_score);
    for (size_t i = 0; i < MIN(count, MAX_LISTED_ROUTES); i++)
        used[i]->is_chosen = true;
}

static void choose_routes(const struct generation *generation, struct reporter *reporter)
{
    size_t count = 0;
    ARRAY_EACH (frontend, generation->frontends)
        count += frontend->config->routes.count;
    if (!ARENA_ARRAY(reporter->arena, reporter->candidates, count))
        return;
    ARRAY_EACH (frontend, generation->frontends) {
        for (size_t i = 0; i < frontend->config->routes.count; i++) {
            const struct route *route = &frontend->routes[i];
            struct slice key = route_key(&route->state->id);
            reporter->candidates.items[reporter->candidates.count++] =
                (struct ranked_route){route, .is_chosen = count <= MAX_LISTED_ROUTES};
            if (table_get(&reporter->failing, key) &&
                !table_put(&reporter->names, key, (void *)shown_name(route, reporter->arena)))
                reporter->arena->failed = true;
        }
    }
    if (count > MAX_LISTED_ROUTES)
        choose_best(reporter);
}

static void set_listing(struct route_state *state, enum route_listing listing,
                        const struct route_totals *totals)
{
    struct route_totals *offset = &state->listener->other_routes_offset;
    if (state->listing == LISTING_IN_OTHER && listing == LISTING_BY_NAME)
        route_totals_add(offset, totals);
    if (state->listing == LISTING_BY_NAME && listing == LISTING_IN_OTHER)
        route_totals_subtract(offset, totals);
    if (listing == LISTING_IN_OTHER && state->before_rename) {
        free(state->before_rename);
        state->before_rename = NULL;
        state->name_hash = 0; /* so its metrics start from zero if it is listed again */
    }
    state->listing = listing;
}

/* A reload may move an unnamed route to a name that was another route's. If its series went on from
 * its own totals, the step would be read as traffic, so they start again from zero. */
static bool follow_rename(struct route_state *state, const char *name,
                          const struct route_totals *totals)
{
    uint64_t hash = hash_bytes(slice_of(name));
    if (state->name_hash == hash)
        return true;
    if (!state->before_rename)
        state->before_rename = malloc(sizeof *state->before_rename);
    if (!state->before_rename)
        return false;
    *state->before_rename = *totals;
    state->name_hash = hash;
    return true;
}

static struct route_snapshot *add_row(struct reporter *reporter, struct listener_snapshot *listener,
                                      const char *name, const struct route_totals *totals)
{
    struct route_snapshot *out = &listener->routes.items[listener->routes.count++];
    out->name = name;
    out->is_tcp = listener->is_tcp;
    route_snapshot_set_counts(out, totals, reporter->arena);
    return out;
}

static void describe_route(const struct route *route, struct route_snapshot *out,
                           struct arena *arena)
{
    out->id = route->state->id;
    out->has_cache = route->cache != NULL;
    if (!route_forwards(route) || !ARENA_ARRAY(arena, out->pools, route->config->split.count + 1))
        return;
    ARRAY_EACH (entry, route->config->split)
        out->pools.items[out->pools.count++] = entry->pool.name;
    if (out->pools.count == 0)
        out->pools.items[out->pools.count++] = route->pool->config->section.name;
}

static void report_route(struct reporter *reporter, struct listener_snapshot *listener,
                         const struct ranked_route *candidate, struct route_totals *other)
{
    const struct route *route = candidate->route;
    struct route_state *state = route->state;
    enum route_view view = reporter->snapshot->route_view;
    bool is_shown = candidate->is_chosen || view == ROUTES_ALL;
    state->is_in_file = true;
    if (state->listing == LISTING_NOT_YET)
        state->name_hash = hash_bytes(slice_of(route->config->section.name));
    listener->routes_omitted += !is_shown;
    if (!is_shown && state->listing == LISTING_NOT_YET && state->work == 0)
        return;
    if (!is_shown && state->listing != LISTING_BY_NAME) {
        state->listing = LISTING_IN_OTHER;
        route_counters_sum(&state->counters, other);
        return;
    }

    struct route_totals totals = {0};
    route_counters_sum(&state->counters, &totals);
    set_listing(state, candidate->is_chosen ? LISTING_BY_NAME : LISTING_IN_OTHER, &totals);
    if (!is_shown) {
        route_totals_add(other, &totals);
        return;
    }
    if (candidate->is_chosen && !follow_rename(state, route->config->section.name, &totals))
        reporter->arena->failed = true;
    if (view == ROUTES_FOR_METRICS && state->before_rename)
        route_totals_subtract(&totals, state->before_rename);
    describe_route(route, add_row(reporter, listener, shown_name(route, reporter->arena), &totals),
                   reporter->arena);
}

/* Adds the rows that are no single route of the file. `other` has the routes that were omitted. */
static void report_rest(struct reporter *reporter, struct listener_snapshot *out,
                        const struct listener *listener, const struct frontend *frontend,
                        struct route_totals *other)
{
    bool is_for_metrics = reporter->snapshot->route_view == ROUTES_FOR_METRICS;
    struct route_totals totals = {0};
    route_counters_sum(&listener->no_route->counters, &totals);
    struct route_snapshot *none = add_row(reporter, out, NO_ROUTE, &totals);
    none->id = listener->no_route->id;
    if (frontend)
        describe_route(&frontend->default_route, none, reporter->arena);

    totals = listener->removed_routes;
    LIST_EACH (node, &listener->routes.records) {
        struct route_state *state = RECORD_AT(node, struct route_state);
        bool is_removed = !state->is_in_file && state != listener->no_route;
        if (is_removed && (!is_for_metrics || state->listing == LISTING_IN_OTHER))
            route_counters_sum(&state->counters, is_for_metrics ? other : &totals);
        state->is_in_file = false;
    }
    if (is_for_metrics)
        route_totals_add(other, &listener->other_routes_offset);
    if (out->routes_omitted > 0 || !route_totals_are_zero(other))
        add_row(reporter, out, OTHER_ROUTES, other);
    if (!is_for_metrics && !route_totals_are_zero(&totals))
        add_row(reporter, out, REMOVED_ROUTES, &totals);
}

static void report_listener(const struct runtime *runtime, struct reporter *reporter,
                            struct listener_snapshot *out)
{
    const struct listener *listener = listener_of(runtime, out);
    const struct frontend *frontend = NULL;
    const struct ranked_route *first = reporter->candidates.items;
    ARRAY_EACH (each, runtime->current->frontends) {
        if (each->listener == listener) {
            frontend = each;
            break;
        }
        first += each->config->routes.count;
    }

    size_t count = frontend && first ? frontend->config->routes.count : 0;
    size_t most = reporter->snapshot->route_view == ROUTES_ALL ? count : MAX_LISTED_ROUTES;
    if (!ARENA_ARRAY(reporter->arena, out->routes, MIN(count, most) + SPECIAL_ROUTE_COUNT))
        return;
    struct route_totals other = {0};
    for (size_t i = 0; i < count; i++)
        report_route(reporter, out, &first[i], &other);
    report_rest(reporter, out, listener, frontend, &other);
    out->has_routes = count > 0;
}

void report_routes(const struct runtime *runtime, struct snapshot *snapshot, nanos now)
{
    struct reporter reporter = {snapshot, &snapshot->arena, .now = now};
    gather_failures(runtime, &reporter);
    choose_routes(runtime->current, &reporter);
    name_failures(runtime, &reporter);
    ARRAY_EACH (listener, snapshot->listeners) {
        if (!snapshot->arena.failed)
            report_listener(runtime, &reporter, listener);
    }
    table_free(&reporter.failing);
    table_free(&reporter.names);
}
