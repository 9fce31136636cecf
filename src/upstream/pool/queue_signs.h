/* Looks for signs that a backend has a queue, in windows of its answers. This is pure logic, and
 * the caller does the locking.
 *
 * One sign is a rise: the backend answers roughly in order, and its latency has grown together with
 * its backlog. Slow requests alone do not show that, and nor does a large backlog alone. A backend
 * that is already far behind, as after a pause, shows another: all of its answers are too late, and
 * their latency drifts steadily.
 *
 * A backend that only slows down little by little shows rises too. concurrency.h tells the two
 * apart, by the effect of a limit. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* The means, or the sums, over a window of answers. */
struct answer_window {
    double backlog; /* when the requests were sent */
    double latency; /* in nanoseconds */
    double overtaken;
    double late;    /* answers whose clients had given up */
    double limited; /* answers to requests that were sent within a limit */
};

/* What is true as a window ends. */
struct load_now {
    unsigned backlog;
    uint64_t pool_picks;
    uint64_t pool_releases;
};

/* A zeroed one is ready. */
struct queue_signs {
    double rises;        /* in a row; one whose answers were out of order counts for less */
    double base_latency; /* before them */
    bool is_growing;     /* the backlog, in the latest window */
    int drift; /* steps in a row by which late answers got slower or, if negative, quicker */

    struct answer_window reference; /* the window that later ones are compared with */
    unsigned backlog_at_reference;
    struct load_now before_rises; /* at the end of the last window with none */
    double drift_latency;
};

/* `is_all_late` says that the backend alone now takes longer than its clients wait. */
void queue_signs_add(struct queue_signs *signs, struct answer_window window, struct load_now now,
                     bool is_all_late);

/* Whether the latest window ends enough rises, with a backlog that is still growing. After a burst,
 * or with clients that each wait for an answer, a queue does not grow, and needs no limit. */
bool queue_signs_show_growth(const struct queue_signs *signs, struct answer_window latest);

/* The same with weaker evidence, for when clients give up and there may be no more answers. */
bool queue_signs_suggest_growth(const struct queue_signs *signs, struct answer_window latest,
                                unsigned backlog);

/* Whether the whole pool has been sent far more than it has finished, since the rises began. */
bool queue_signs_show_surge(const struct queue_signs *signs, struct load_now now);

bool queue_signs_show_drift(const struct queue_signs *signs);
