/* The state of a listener that survives reloads: its connection counts and its counters. The state
 * is found by the listener's name. Workers update it, and the control thread creates it. */
#pragma once

#include "base/registry.h"
#include "limit/client_counts.h"
#include "limit/conn_cap.h"
#include "observe/histogram.h"

struct listener {
    struct record record;
    struct conn_cap conn_cap;
    atomic_uint max_per_client; /* 0: no limit, and new connections are not counted by client */
    struct client_counts client_counts;
    struct counters counters;
    struct counters latency;
    /* No warning about a peer that may not send a PROXY header is logged before this time. */
    _Atomic nanos quiet_until;
    _Atomic nanos per_client_quiet_until; /* the same for max_connections_per_client */
    /* The last generation that had this listener. Only the control thread uses this field. */
    uint64_t listed_in;
};

/* Only the control thread may call these two functions. */
void listeners_init(struct registry *listeners);
struct listener *listener_hold(struct registry *listeners, const char *name, unsigned workers,
                               const struct wakeup_group *on_capacity);
