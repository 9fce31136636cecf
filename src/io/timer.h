/* One-shot timers, which never fire early. Only the thread of a timer's loop may use it.
 *
 * Every connection has a timer and restarts it for every request, so libevent's timers are not
 * used. These are a third of the size, cannot fail, and are postponed by a single store. */
#pragma once

#include "base/macros.h"
#include "io/loop.h"

struct timer {
    struct loop *loop;
    void (*on_expiry)(struct timer *timer);
    nanos due_at;   /* FOREVER while stopped */
    nanos heap_key; /* its key in the heap; never after `due_at` */
    struct timer *child;
    struct timer *sibling;
    struct timer **link; /* the pointer to this timer; NULL while it is not in the heap */
};

void timer_init(struct timer *timer, struct loop *loop, void (*on_expiry)(struct timer *timer));

/* Replaces any earlier setting. The delay may be FOREVER. */
void timer_start(struct timer *timer, nanos delay);

/* The time until the timer fires, or FOREVER while it is stopped. */
static inline nanos timer_remaining(const struct timer *timer)
{
    return timer->due_at == FOREVER ? FOREVER : MAX(0, timer->due_at - loop_now(timer->loop));
}

/* Must be called before freeing a timer that was ever started. */
void timer_stop(struct timer *timer);

/* Only what drives a loop calls these. */
nanos timers_next(const struct loop *loop);
void timers_run(struct loop *loop);
