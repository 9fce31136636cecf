/* One-shot timers. They never fire early.
 *
 * Every connection has one, and moves it for every request, so they are not libevent's: these are a
 * third of the size, cannot fail, and are put off by a single store. */
#pragma once

#include "io/loop.h"

struct timer {
    struct loop *loop;
    void (*on_expiry)(struct timer *timer);
    nanos due_at;   /* FOREVER while stopped */
    nanos heap_key; /* its key in the heap; never after `due_at` */
    struct timer *child;
    struct timer *sibling;
    struct timer **link; /* what points at it; NULL while it is not in the heap */
};

void timer_init(struct timer *timer, struct loop *loop, void (*on_expiry)(struct timer *timer));

/* Replaces any earlier setting. The delay may be FOREVER. */
void timer_start(struct timer *timer, nanos delay);

/* Needed before a timer that was ever started is freed. */
void timer_stop(struct timer *timer);

/* For the loop. */
nanos timers_next(const struct loop *loop);
void timers_run(struct loop *loop);
