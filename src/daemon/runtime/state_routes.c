/* A line has all the counts of one route as one word, such as "requests=3,status.200=3". Counters
 * go by name and not by position, since the next version may have different ones. */
#include "daemon/runtime/state_routes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/runtime/state.h"

static const char *const listing_names[] = {
    [LISTING_NOT_YET] = "new",
    [LISTING_BY_NAME] = "named",
    [LISTING_IN_OTHER] = "other",
};

struct counter_name {
    char string[48];
};

struct route_restorer {
    struct runtime *runtime;
    struct counter_name names[ROUTE_COUNTER_COUNT];
    struct table by_name;
};

static struct counter_name name_of(unsigned counter)
{
    struct counter_name name;
    size_t size = sizeof name.string;
    if (counter >= ROUTE_FIRST_STATUS) {
        snprintf(name.string, size, "status.%u", counter - ROUTE_FIRST_STATUS + FIRST_STATUS);
    } else if (counter >= ROUTE_FIRST_CACHE_RESULT) {
        snprintf(name.string, size, "cache.%s",
                 cache_counters.items[counter - ROUTE_FIRST_CACHE_RESULT].cause);
    } else if (counter >= ROUTE_FIRST_BUCKET) {
        snprintf(name.string, size, "latency.%s",
                 counter == ROUTE_LATENCY_SUM
                     ? "sum"
                     : histogram_bounds[counter - ROUTE_FIRST_BUCKET].seconds);
    } else {
        const struct counter_kind *kind = &listener_counters.items[counter];
        snprintf(name.string, size, "%s%s%s", kind->name, kind->cause ? "." : "",
                 kind->cause ? kind->cause : "");
    }
    return name;
}

static void write_totals(const struct route_totals *totals, struct text *out)
{
    text_add_string(out, " \"");
    for (unsigned i = 0; i < ROUTE_COUNTER_COUNT; i++) {
        if (totals->cells[i] != 0)
            text_printf(out, "%s=%" PRIu64 ",", name_of(i).string, totals->cells[i]);
    }
    text_add_string(out, "\"");
}

static void write_route(const struct route_state *route, struct text *out)
{
    struct route_totals totals = {0};
    route_counters_sum(&route->counters, &totals);
    if (route_totals_are_zero(&totals))
        return;
    text_add_string(out, "route");
    words_add(out, route->listener->record.name);
    words_add(out, route->record.name);
    /* Without its name's hash, a renamed route's metrics start from zero once more. */
    text_printf(out, " %s %" PRIx64, listing_names[route->listing],
                route->before_rename ? 0 : route->name_hash);
    write_totals(&totals, out);
    text_add_string(out, "\n");
}

void state_write_routes(const struct runtime *runtime, struct text *out)
{
    ARRAY_EACH (frontend, runtime->current->frontends) {
        const struct listener *listener = frontend->listener;
        text_add_string(out, "route_sums");
        words_add(out, listener->record.name);
        write_totals(&listener->removed_routes, out);
        write_totals(&listener->other_routes_offset, out);
        text_add_string(out, "\n");
        LIST_EACH (node, &listener->routes.records)
            write_route(RECORD_AT(node, struct route_state), out);
    }
}

static void read_totals(const struct route_restorer *restorer, const char *word,
                        struct route_totals *totals)
{
    for (struct slice rest = slice_of(word); rest.length > 0;) {
        struct slice value = slice_split(&rest, ',');
        const struct counter_name *name = table_get(&restorer->by_name, slice_split(&value, '='));
        if (name && value.length > 0)
            totals->cells[name - restorer->names] += strtoull(value.data, NULL, 10);
    }
}

static struct listener *find_listener(const struct route_restorer *restorer, const char *name)
{
    return table_get(&restorer->runtime->listeners.by_name, slice_of(name));
}

static void restore_sums(const struct words *words, void *restorer)
{
    struct listener *listener = find_listener(restorer, words->items[0]);
    if (!listener)
        return;
    read_totals(restorer, words->items[1], &listener->removed_routes);
    read_totals(restorer, words->items[2], &listener->other_routes_offset);
}

/* A route that the new file lacks gets a state too, which the next sweep counts as removed. */
static void restore_route(const struct words *words, void *restorer)
{
    struct listener *listener = find_listener(restorer, words->items[0]);
    struct route_state *route = listener ? route_state_find(listener, words->items[1]) : NULL;
    if (!route)
        return;
    for (size_t i = 0; i < LENGTH_OF(listing_names); i++) {
        if (strcmp(listing_names[i], words->items[2]) == 0)
            route->listing = i;
    }
    route->name_hash = strtoull(words->items[3], NULL, 16);

    struct route_totals totals = {0};
    read_totals(restorer, words->items[4], &totals);
    for (unsigned i = 0; i < ROUTE_COUNTER_COUNT; i++) {
        if (totals.cells[i] != 0)
            route_counters_add(&route->counters, 0, i, totals.cells[i]);
    }
    route_state_release(route);
}

void state_restore_routes(struct runtime *runtime, struct slice state)
{
    struct route_restorer restorer = {.runtime = runtime};
    bool has_names = state.length > 0;
    for (unsigned i = 0; has_names && i < ROUTE_COUNTER_COUNT; i++) {
        restorer.names[i] = name_of(i);
        has_names =
            table_put(&restorer.by_name, slice_of(restorer.names[i].string), &restorer.names[i]);
    }
    if (has_names) {
        state_each(state, "route_sums LISTENER REMOVED OFFSET", restore_sums, &restorer);
        state_each(state, "route LISTENER IDENTITY LISTING HASH COUNTS", restore_route, &restorer);
    }
    table_free(&restorer.by_name);
}
