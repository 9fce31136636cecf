/* The state of a route that survives reloads: its counters. Workers update them. The control thread
 * creates the state, and frees it once no generation, request or connection holds it. */
#pragma once

#include "base/registry.h"
#include "observe/route_counters.h"

/* How the stats last showed a route. */
enum route_listing {
    LISTING_NOT_YET,
    LISTING_BY_NAME,
    LISTING_IN_OTHER,
};

struct route_state {
    struct record record;
    struct route_counters counters;
    struct listener *listener;
    uint64_t id; /* no other route of this process has had it */

    /* Only the control thread uses the rest. */
    uint64_t built_in; /* the last build of its listener that used it */
    enum route_listing listing;
    bool is_in_file;    /* true only while a report is being made */
    uint64_t name_hash; /* of the name under which the metrics had it */
    /* What its metrics leave out, since they had it under another name. NULL for nothing. */
    struct route_totals *before_rename;
    uint64_t work; /* see route_counters_work */
    double recent_work;
    nanos weighed_at;
};

/* A route's id as the key of a table. */
static inline struct slice route_key(const uint64_t *id)
{
    return (struct slice){(const char *)id, sizeof *id};
}

/* Only the control thread may call these two. `identity` tells the listener's routes apart. */
void route_states_init(struct registry *routes);
struct route_state *route_state_find(struct listener *listener, const char *identity);

/* Any thread that holds a state may hold it again. Holding it holds its listener too. Releasing
 * accepts NULL. */
struct route_state *route_state_hold(struct route_state *route);
void route_state_release(struct route_state *route);
