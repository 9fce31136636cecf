/* A pairing heap. A timer that is started and stopped before any other fires costs a few stores. */
#include "io/timer.h"

#include "base/macros.h"

static void place(struct timer **link, struct timer *timer)
{
    *link = timer;
    if (timer)
        timer->link = link;
}

/* Joins two heaps, either of which may be empty, and returns the top. */
static struct timer *meld(struct timer *a, struct timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct timer *top = b->filed_at < a->filed_at ? b : a;
    struct timer *other = top == a ? b : a;
    place(&other->sibling, top->child);
    place(&top->child, other);
    return top;
}

static struct timer *take_first(struct timer **siblings)
{
    struct timer *first = *siblings;
    if (first) {
        *siblings = first->sibling;
        first->sibling = NULL;
    }
    return first;
}

/* In pairs and then back again, which is what keeps the heap shallow. */
static struct timer *meld_all(struct timer *siblings)
{
    struct timer *pairs = NULL;
    while (siblings) {
        struct timer *first = take_first(&siblings);
        struct timer *pair = meld(first, take_first(&siblings));
        pair->sibling = pairs;
        pairs = pair;
    }
    struct timer *top = NULL;
    while (pairs)
        top = meld(top, take_first(&pairs));
    return top;
}

static void unfile(struct timer *timer)
{
    struct timer *heir = meld_all(timer->child);
    if (heir)
        place(&heir->sibling, timer->sibling);
    place(timer->link, heir ? heir : timer->sibling);
    timer->child = timer->sibling = NULL;
    timer->link = NULL;
}

static void file(struct timer *timer)
{
    if (timer->link)
        unfile(timer);
    timer->filed_at = timer->due_at;
    if (timer->due_at != FOREVER)
        place(&timer->loop->timers, meld(timer->loop->timers, timer));
}

void timer_init(struct timer *timer, struct loop *loop, void (*on_expiry)(struct timer *timer))
{
    *timer = (struct timer){loop, on_expiry, .due_at = FOREVER, .filed_at = FOREVER};
}

void timer_start(struct timer *timer, nanos delay)
{
    /* At least a nanosecond on, so that a timer which restarts itself waits for the next turn. */
    timer->due_at = delay == FOREVER ? FOREVER : loop_now(timer->loop) + MAX(delay, 1);
    if (timer->due_at < timer->filed_at)
        file(timer);
}

void timer_stop(struct timer *timer)
{
    timer->due_at = FOREVER;
    file(timer);
}

nanos timers_next(const struct loop *loop)
{
    return loop->timers ? loop->timers->filed_at : FOREVER;
}

void timers_run(struct loop *loop)
{
    while (loop->timers && loop->timers->filed_at <= loop_now(loop)) {
        struct timer *timer = loop->timers;
        if (timer->due_at > loop_now(loop)) {
            file(timer);
        } else {
            timer_stop(timer);
            timer->on_expiry(timer);
        }
    }
}
