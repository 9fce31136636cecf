/* What all the connections of one worker share. Only that worker's thread may call these. */
#pragma once

#include "base/sample/sampler.h"
#include "io/socket.h"
#include "limit/admission.h"
#include "observe/access_log.h"
#include "observe/recent.h"
#include "observe/tail.h"
#include "proxy/frontend.h"
#include "trace/exporter.h"
#include "upstream/context.h"

#define WARNING_INTERVAL (10 * SECOND)

struct worker_context {
    unsigned index; /* selects the worker's row of every counter */
    struct random random;
    uint64_t hash_secret;
    struct list sessions;
    bool is_terminating;           /* after TERM, when idle clients are closed */
    struct access_log *access_log; /* NULL while there is none */
    unsigned logged_values;        /* the set of the kinds of value in its template */
    struct fraction log_sample;
    struct sampler *log_sampler; /* shared by all workers */
    atomic_uint active;          /* raised by whichever worker accepted the connection */
    atomic_uint waiting;         /* sessions with `is_waiting` set; other workers read it */
    _Atomic uint64_t served;
    struct exporter *exporter; /* NULL while tracing is off */
    struct tail_list tails;
    struct admission_context admission;
    struct upstream_context upstream;
    struct log_rate_limit request_faults;
    struct recent recent;
    struct text scratch;      /* any code may use this, until it calls into another stage */
    struct file_cache *files; /* NULL until the first request for a file */
    struct conn_context conns;
    struct h1_context h1;
    struct h2_context h2;
};

/* `worker` is zeroed, except for what all workers share. Even if this fails, finish it. */
bool worker_context_init(struct worker_context *worker, struct loop *loop, unsigned index);
void worker_context_finish(struct worker_context *worker);

/* Lets every connection and request react to a reload, a drain or a revoked lease. */
void worker_review_connections(struct worker_context *worker);

/* Ends every connection and request, as the daemon exits. */
void worker_abort_sessions(struct worker_context *worker);

/* Closes every connection to a backend, and every file, that is not in use. */
void worker_close_idle_upstreams(struct worker_context *worker);

/* The newest generation, or NULL after TERM or an upgrade. */
static inline struct generation_ref *worker_generation(const struct worker_context *worker)
{
    return worker->upstream.generation;
}

/* Whether to write the next line of the access log. */
static inline bool worker_logs_next(struct worker_context *worker)
{
    return worker->access_log &&
           sampler_accepts(worker->log_sampler, worker->log_sample, &worker->random);
}

static inline bool worker_has_tails(const struct worker_context *worker)
{
    return worker->tails.count > 0;
}

/* Gives the entry to every tail, and to the access log if `is_logged`. */
static inline void worker_record(struct worker_context *worker, const struct log_entry *entry,
                                 bool is_logged)
{
    if (is_logged)
        access_log_write(worker->access_log, worker->index, entry);
    if (worker_has_tails(worker))
        tails_offer(&worker->tails, worker->index, entry);
}

static inline struct loop *worker_loop(const struct worker_context *worker)
{
    return worker->conns.loop;
}

static inline nanos worker_now(const struct worker_context *worker)
{
    return loop_now(worker_loop(worker));
}

/* Whether a repeated warning may be logged now, by any worker. If so, the next is put off. */
static inline bool warning_is_due(_Atomic nanos *quiet_until, nanos now)
{
    nanos seen = *quiet_until;
    return now >= seen &&
           atomic_compare_exchange_strong(quiet_until, &seen, now + WARNING_INTERVAL);
}

/* Whether an upgrade has handed the listeners to a newer process. */
static inline bool worker_is_superseded(const struct worker_context *worker)
{
    return !worker_generation(worker) && !worker->is_terminating;
}
