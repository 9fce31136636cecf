#include "proxy/route_state.h"

#include <stdlib.h>

#include "proxy/listener.h"

static bool start(struct record *record, void *listener)
{
    static uint64_t last_id;
    struct route_state *route = (struct route_state *)record;
    route->listener = listener;
    route->id = ++last_id;
    return route_counters_init(&route->counters, route->listener->counters.workers);
}

/* The listener keeps the route's counts, so that no sum loses them. */
static void finish(struct record *record)
{
    struct route_state *route = (struct route_state *)record;
    if (route->listener)
        route_counters_sum(&route->counters, &route->listener->removed_routes);
    if (route->listener && route->listing == LISTING_IN_OTHER)
        route_counters_sum(&route->counters, &route->listener->other_routes_offset);
    route_counters_free(&route->counters);
    free(route->before_rename);
}

void route_states_init(struct registry *routes)
{
    registry_init(routes, sizeof(struct route_state), finish);
}

struct route_state *route_state_find(struct listener *listener, const char *identity)
{
    struct route_state *route = registry_hold(&listener->routes, identity, start, listener);
    if (route)
        record_hold(&listener->record);
    return route;
}

struct route_state *route_state_hold(struct route_state *route)
{
    record_hold(&route->record);
    record_hold(&route->listener->record);
    return route;
}

void route_state_release(struct route_state *route)
{
    if (!route)
        return;
    struct listener *listener = route->listener;
    record_release(&route->record);
    record_release(&listener->record);
}
