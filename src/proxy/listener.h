/* What is kept of a listener across reloads, by its name. */
#pragma once

#include "base/registry.h"
#include "limit/conn_cap.h"
#include "observe/histogram.h"

struct listener {
    struct record record;
    struct conn_cap conn_cap;
    struct counters counters;
    struct counters latency;
    _Atomic nanos quiet_until; /* about peers that may not send a PROXY header */
    uint64_t listed_in;        /* the last generation that had it; the control thread's */
};

/* For the control thread. */
void listeners_init(struct registry *listeners);
struct listener *listener_hold(struct registry *listeners, const char *name, unsigned workers,
                               const struct wakeup_group *on_capacity);
