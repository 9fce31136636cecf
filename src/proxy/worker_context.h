/* What all the connections of one worker share. Only that worker's thread may call these. */
#pragma once

#include "http/h1/conn.h"
#include "http/h2/conn.h"
#include "io/socket.h"
#include "limit/admission.h"
#include "observe/access_log.h"
#include "observe/recent.h"
#include "proxy/frontend.h"

struct log_rate_limit {
    nanos renewed_at;
    uint64_t used;
};

struct worker_context {
    unsigned index; /* of the worker, and so of its row of counters */
    struct random random;
    struct list sessions;
    struct list idle_h1_upstreams;
    struct list h2_upstreams;
    struct generation_ref *generation; /* of the newest generation; NULL after TERM or an upgrade */
    bool is_terminating;               /* after TERM, when idle clients are closed */
    struct access_log *access_log;     /* NULL while there is none */
    struct fraction log_sample;
    struct sampler *log_sampler;  /* the whole daemon's */
    struct conn_cap *descriptors; /* the whole daemon's */
    const struct wakeup_group
        *on_shortage;              /* of descriptors, which any worker's idle links may cause */
    const atomic_int *scarce_from; /* the first descriptor that idle links must leave to others */
    atomic_uint active;            /* raised by whichever worker accepted the connection */
    _Atomic uint64_t served;
    struct admission_context admission;
    unsigned compressors;
    size_t copied_bytes; /* by compressors, for caches */
    unsigned mirrors;
    size_t mirrored_bytes;
    struct log_rate_limit request_faults;
    struct log_rate_limit response_faults;
    struct listener backstage; /* takes the counts of the proxy's own requests */
    struct recent recent;
    struct text scratch; /* anyone's, until they call another step */
    struct conn_context conns;
    struct h1_context h1;
    struct h2_context h2;
};

/* `proxy` is zeroed, but for what is the whole daemon's. Even if this fails, finish it. */
bool worker_context_init(struct worker_context *worker, struct loop *loop, unsigned index);
void worker_context_finish(struct worker_context *worker);

void worker_review_connections(struct worker_context *worker);
void worker_abort_sessions(struct worker_context *worker);

/* Closes every connection to a backend that is not in use. */
void worker_close_idle_upstreams(struct worker_context *worker);

/* The kernel gives the lowest free descriptor, so a new one tells how many are taken. */
static inline void worker_note_descriptor(const struct worker_context *worker, int fd)
{
    if (fd >= atomic_load_explicit(worker->scarce_from, memory_order_relaxed))
        wakeup_group_send(worker->on_shortage);
}

/* Whether to write the next line of the access log. */
static inline bool worker_logs_next(struct worker_context *worker)
{
    return worker->access_log &&
           sampler_accepts(worker->log_sampler, worker->log_sample, &worker->random);
}

static inline struct loop *worker_loop(const struct worker_context *worker)
{
    return worker->conns.loop;
}

static inline nanos worker_now(const struct worker_context *worker)
{
    return loop_now(worker_loop(worker));
}

/* A newer process has taken over. */
static inline bool worker_is_superseded(const struct worker_context *worker)
{
    return !worker->generation && !worker->is_terminating;
}
