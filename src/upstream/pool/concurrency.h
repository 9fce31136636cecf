/* Finds a backend's concurrency limit from its latency. This is pure logic, and the caller does the
 * locking.
 *
 * The limit applies to the backend's backlog: the requests that were sent after the newest one that
 * it has answered. A request that a later one has overtaken is not holding anything up, so long
 * polls, uploads and slow requests drop out of the backlog by themselves.
 *
 * There is no limit until the backend shows that it has a growing queue: it answers roughly in
 * order, and its latency rises together with its backlog, several times in a row. Slow requests
 * alone do not show that, and nor does a large backlog alone. A backend that
 * is already far behind, as after a pause, shows its queue in another way: all of its answers are
 * too late, and their latency drifts steadily.
 *
 * The limit follows Little's law:
 * it is the rate of answers times a target latency. It expires soon after the queue has gone. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* The means, or the sums, over a window of answers. */
struct answer_window {
    double backlog; /* when the requests were sent */
    double latency; /* in nanoseconds */
    double overtaken;
    double late; /* answers whose clients had given up */
};

/* A zeroed one is ready. */
struct concurrency {
    unsigned limit; /* 0 while there is none */
    nanos expires_at;
    double base_latency; /* with no queue */
    nanos patience;      /* of a client that gave up under the limit; 0 if none has */

    struct answer_window last;
    struct answer_window sums; /* of the window that is still open */
    unsigned samples;
    nanos window_ends_at;
    nanos answered_at;

    struct answer_window reference; /* the window that later ones are compared with */
    unsigned backlog_at_reference;  /* at the end of that window */
    bool is_growing;                /* the backlog has grown since the reference before */
    unsigned rises;                 /* times in a row that the latency has risen with the backlog */
    nanos last_wait;                /* of the latest client that gave up */
    double drift_latency;           /* of the window that ended the last step of a drift */
    int drift; /* steps in a row by which late answers got slower, or if negative, quicker */
    unsigned queued_windows; /* windows under the limit that still showed a queue */
    unsigned abandoned;      /* requests in a row whose clients gave up */
};

/* What is known when a request that no other has overtaken is answered or abandoned. */
struct concurrency_sample {
    unsigned backlog_at_send; /* this request included */
    unsigned backlog_now;
    unsigned overtaken; /* the earlier requests that the answer takes out of the backlog */
    nanos latency;      /* or how long its client waited for the backend */
    nanos patience;     /* how long the pool's clients wait, or FOREVER if they are not giving up */
    nanos queued_for;   /* how long its client had waited before it was sent */
    bool is_late;       /* the answer came after its client had given up */
    bool has_queueing_peer; /* another backend of the pool has just been given a limit */
    unsigned rises_needed;  /* for a limit; 0 if the backend is not to be given one now */
    nanos now;
};

void concurrency_record_answer(struct concurrency *concurrency,
                               const struct concurrency_sample *sample);
void concurrency_record_abandonment(struct concurrency *concurrency,
                                    const struct concurrency_sample *sample);

/* Whether the backend has gone on showing a queue for long enough to rule out chance. */
bool concurrency_is_confirmed(const struct concurrency *concurrency);

/* Starts from the limit and base latency of a peer. The limit then finds its own level. */
void concurrency_copy_limit(struct concurrency *concurrency, unsigned limit, nanos base_latency,
                            nanos now);

/* Call this once the limit has expired. The search for a queue then starts again. */
void concurrency_drop_limit(struct concurrency *concurrency);

/* How long a backend that is at its limit may go without a new request. */
nanos concurrency_probe_interval(const struct concurrency *concurrency, nanos patience);
