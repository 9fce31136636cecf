/* What all the connections of one worker share. Only that worker's thread may call these. */
#pragma once

#include "http/h1/conn.h"
#include "http/h2/conn.h"
#include "io/socket.h"
#include "limit/admission.h"
#include "observe/access_log.h"
#include "observe/recent.h"
#include "proxy/frontend.h"

struct log_allowance {
    nanos renewed_at;
    uint64_t used;
};

struct proxy {
    unsigned index; /* of the worker, and so of its row of counters */
    struct random random;
    struct list sessions;
    struct list idle_h1_upstreams;
    struct list h2_upstreams;
    struct view *view;             /* of the newest generation; NULL after TERM or an upgrade */
    bool is_terminating;           /* after TERM, when idle clients are closed */
    struct access_log *access_log; /* NULL while there is none */
    struct share log_sample;
    struct selection *log_selection; /* the whole daemon's */
    struct gate *descriptors;        /* the whole daemon's */
    const struct peal *on_shortage;  /* of descriptors, which any worker's idle links may cause */
    const atomic_int *scarce_from;   /* the first descriptor that idle links must leave to others */
    atomic_uint active;              /* raised by whichever worker accepted the connection */
    _Atomic uint64_t served;
    struct admitter admitter;
    unsigned compressors;
    size_t copied_bytes; /* by compressors, for caches */
    unsigned mirrors;
    size_t mirrored_bytes;
    struct log_allowance request_faults;
    struct log_allowance response_faults;
    struct listener backstage; /* takes the counts of the proxy's own requests */
    struct recent recent;
    struct text scratch; /* anyone's, until they call another step */
    struct conn_context conns;
    struct h1_context h1;
    struct h2_context h2;
};

/* `proxy` is zeroed, but for what is the whole daemon's. Even if this fails, finish it. */
bool proxy_init(struct proxy *proxy, struct loop *loop, unsigned index);
void proxy_finish(struct proxy *proxy);

void proxy_review(struct proxy *proxy);
void proxy_cut_all(struct proxy *proxy);

/* Closes every connection to a backend that is not in use. */
void proxy_shed(struct proxy *proxy);

/* The kernel gives the lowest free descriptor, so a new one tells how many are taken. */
static inline void proxy_note_descriptor(const struct proxy *proxy, int fd)
{
    if (fd >= atomic_load_explicit(proxy->scarce_from, memory_order_relaxed))
        peal_ring(proxy->on_shortage);
}

/* Whether to write the next line of the access log. */
static inline bool proxy_logs_next(struct proxy *proxy)
{
    return proxy->access_log &&
           selection_takes(proxy->log_selection, proxy->log_sample, &proxy->random);
}

static inline struct loop *proxy_loop(const struct proxy *proxy)
{
    return proxy->conns.loop;
}

static inline nanos proxy_now(const struct proxy *proxy)
{
    return loop_now(proxy_loop(proxy));
}

/* A newer process has taken over. */
static inline bool proxy_is_superseded(const struct proxy *proxy)
{
    return !proxy->view && !proxy->is_terminating;
}
