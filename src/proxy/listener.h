/* The state of a listener that survives reloads: its connection counts and its counters. The state
 * is found by the listener's name. Workers update it, and the control thread creates it. */
#pragma once

#include "base/registry.h"
#include "limit/client_counts.h"
#include "limit/conn_cap.h"
#include "observe/failures.h"
#include "observe/history.h"
#include "proxy/route_state.h"

struct listener {
    struct record record;
    struct conn_cap conn_cap;
    atomic_uint max_per_client; /* 0: no limit, and new connections are not counted by client */
    struct client_counts client_counts;
    struct counters counters;
    struct counters latency;
    struct failure_logs failures;
    struct route_state *no_route; /* counts what matches no route, or fails before it is routed */
    /* No warning about a peer that may not send a PROXY header is logged before this time. */
    _Atomic nanos quiet_until;
    _Atomic nanos per_client_quiet_until; /* the same for max_connections_per_client */

    /* Only the control thread uses the rest. */
    uint64_t listed_in; /* the last generation that had this listener */
    uint64_t builds;    /* how many generations were begun with it */
    struct registry routes;
    struct route_totals removed_routes;
    struct route_totals other_routes_offset; /* see daemon/runtime/report_routes.c */
    struct listener_history history;
};

/* Only the control thread may call these two functions. */
void listeners_init(struct registry *listeners);
struct listener *listener_hold(struct registry *listeners, const char *name, unsigned workers,
                               const struct wakeup_group *on_capacity);
