/* Finds a backend's concurrency limit from its latency. This is pure logic, and the caller does the
 * locking.
 *
 * The limit applies to the backend's backlog: the requests that were sent after the newest one that
 * it has answered. A request that a later one has overtaken is not holding anything up, so long
 * polls, uploads and slow requests drop out of the backlog by themselves.
 *
 * There is no limit until the backend shows that it has a queue, by a latency that rises together
 * with the backlog several times in a row. Slow requests alone do not show that, and nor does a
 * large backlog alone. The limit then follows Little's law: it is the rate of answers times a
 * target latency. It expires soon after the queue has gone. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* A backlog, and the latency in nanoseconds of the requests that joined it. */
struct load_point {
    double backlog;
    double latency;
};

/* A zeroed one is ready. */
struct concurrency {
    unsigned limit; /* 0 while there is none */
    nanos expires_at;
    double base_latency;    /* with no queue */
    struct load_point last; /* the means of the last complete window of answers */

    struct load_point sum; /* of the current window */
    unsigned samples;
    nanos window_ends_at;

    /* The window that later ones are compared with. */
    struct load_point reference;
    unsigned backlog_at_reference; /* at the end of that window */
    nanos patience;                /* of clients that gave up under the limit; 0 if none has */
    unsigned rises;                /* times in a row that the latency has risen with the backlog */
    unsigned abandoned;            /* requests in a row whose clients gave up */
};

/* What is known when a request that no other has overtaken is answered or abandoned. */
struct concurrency_sample {
    unsigned backlog_at_send; /* this request included */
    unsigned backlog_now;
    nanos latency;  /* or how long its client waited for the backend */
    nanos patience; /* how long the pool's clients wait, or FOREVER if they are not giving up */
    bool has_queueing_peer; /* another backend of the pool has just been given a limit */
    nanos now;
};

void concurrency_record_answer(struct concurrency *concurrency,
                               const struct concurrency_sample *sample);
void concurrency_record_abandonment(struct concurrency *concurrency,
                                    const struct concurrency_sample *sample);

/* Call this once the limit has expired. The search for a queue then starts again. */
void concurrency_drop_limit(struct concurrency *concurrency);

/* How long a backend that is at its limit may go without a new request. */
nanos concurrency_probe_interval(const struct concurrency *concurrency, nanos patience);
