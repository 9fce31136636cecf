/* Finds a backend's concurrency limit from its latency. This is pure logic, and the caller does the
 * locking.
 *
 * The limit applies to the backend's backlog: the requests that were sent after the newest one that
 * it has answered. A request that a later one has overtaken is not holding anything up, so long
 * polls, uploads and slow requests drop out of the backlog by themselves.
 *
 * There is no limit until the backend shows signs of a queue (queue_signs.h). The limit then
 * follows Little's law: it is the rate of answers times a target latency. It must prove that it
 * helps, by bringing the latency down, before anyone is shed for it. It expires soon after the
 * queue has gone.
 */
#pragma once

#include "upstream/pool/queue_signs.h"

enum limit_stage {
    LIMIT_NONE,
    LIMIT_STEERS, /* on trial; it sends clients to other backends, but makes none wait */
    LIMIT_HOLDS,  /* on trial; clients wait for it, since the queue is already costing some */
    LIMIT_PROVEN,
};

/* A zeroed one is ready. */
struct concurrency {
    enum limit_stage stage;
    unsigned limit;
    nanos began_at;
    nanos expires_at;
    double base_latency; /* with no queue */
    nanos patience;      /* of a client that gave up under the limit; 0 if none has */

    double rate_before;     /* of answers, in a nanosecond, when the trial began */
    double peak_latency;    /* of the requests that were sent before it */
    unsigned passed;        /* windows of the trial in which the limit met its target */
    double failing_latency; /* of a window in which it failed to, or 0 */
    nanos failing_at;
    nanos next_trial_at; /* after a failed trial, only clients that give up begin one sooner */
    struct answer_window reference; /* an earlier window under the limit */

    struct queue_signs signs;
    struct answer_window last;
    struct answer_window sums; /* of the window that is still open */
    unsigned samples;
    nanos window_ends_at;
    nanos answered_at;
    unsigned abandoned; /* requests in a row whose clients gave up */
    nanos last_wait;    /* of such a client */
};

/* What is known when a request that no other has overtaken is answered or abandoned. */
struct concurrency_sample {
    unsigned backlog_at_send; /* this request included */
    unsigned overtaken;       /* the earlier requests that the answer takes out of the backlog */
    nanos latency;            /* or how long its client waited for the backend */
    nanos queued_for;         /* how long its client had waited before it was sent */
    bool is_late;             /* the answer came after its client had given up */

    struct load_now load;
    nanos patience; /* how long the pool's clients wait; FOREVER if they are not giving up */
    enum limit_stage peer_stage; /* of a trial that another backend of the pool has just begun */
    bool has_proven_peer;        /* another backend of the pool has a proven limit */
    nanos now;
};

void concurrency_record_answer(struct concurrency *concurrency,
                               const struct concurrency_sample *sample);
void concurrency_record_abandonment(struct concurrency *concurrency,
                                    const struct concurrency_sample *sample);

/* Begins a trial of a peer's limit and base latency. The limit then finds its own level. */
void concurrency_copy_limit(struct concurrency *concurrency, unsigned limit, nanos base_latency,
                            nanos now);

/* Call this once the limit has expired. */
void concurrency_drop_limit(struct concurrency *concurrency);

/* How long a backend that is at its limit may go without a new request. */
nanos concurrency_probe_interval(const struct concurrency *concurrency, nanos patience);
