/* What all of one worker's connections to backends share. Only that worker's thread may use it. */
#pragma once

#include "base/random.h"
#include "http/h1/conn.h"
#include "http/h2/conn.h"
#include "limit/conn_cap.h"
#include "observe/fault_log.h"
#include "upstream/generation_ref.h"

struct upstream_context {
    unsigned worker; /* the worker's index, which selects its counters and its idle pools */
    struct loop *loop;
    struct random *random;
    struct conn_context *conns;
    struct h1_context *h1;
    struct h2_context *h2;
    struct generation_ref *generation;      /* the newest; NULL while the daemon drains */
    struct generation_ref *last_generation; /* for fetches while it drains; may be NULL */

    /* How requests reach a backend. Tests replace these with fakes. */
    const struct upstream_protocol *http1;
    const struct upstream_protocol *http2;

    /* These three belong to the whole daemon. */
    struct conn_cap *descriptors;
    const struct wakeup_group *on_shortage; /* asks every worker to close its idle connections */
    const atomic_int *scarce_from;          /* from this descriptor up, descriptors are scarce */

    struct list requests;
    struct list idle_h1_upstreams;
    struct list h2_upstreams;
    struct list idle_fastcgi_upstreams; /* oldest first */
    unsigned idle_fastcgi_count;
    struct list orphans;
    unsigned orphan_count;
    struct log_rate_limit response_faults;
    struct log_rate_limit script_errors;
};

/* Call this with each new descriptor. The kernel always gives out the lowest free number, so a high
 * number means that few are left. */
static inline void upstream_note_descriptor(const struct upstream_context *context, int fd)
{
    if (fd >= atomic_load_explicit(context->scarce_from, memory_order_relaxed))
        wakeup_group_send(context->on_shortage);
}
