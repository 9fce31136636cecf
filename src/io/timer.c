/* The timers form a pairing heap. Starting and stopping one before any other fires costs a few
 * stores. */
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
    struct timer *top = b->heap_key < a->heap_key ? b : a;
    struct timer *other = top == a ? b : a;
    place(&other->sibling, top->child);
    place(&top->child, other);
    return top;
}

static struct timer *pop_first(struct timer **siblings)
{
    struct timer *first = *siblings;
    if (first) {
        *siblings = first->sibling;
        first->sibling = NULL;
    }
    return first;
}

/* Melds the siblings in pairs, and then the pairs in reverse order, which keeps the heap
 * shallow. */
static struct timer *meld_all(struct timer *siblings)
{
    struct timer *pairs = NULL;
    while (siblings) {
        struct timer *first = pop_first(&siblings);
        struct timer *pair = meld(first, pop_first(&siblings));
        pair->sibling = pairs;
        pairs = pair;
    }
    struct timer *top = NULL;
    while (pairs)
        top = meld(top, pop_first(&pairs));
    return top;
}

static void heap_remove(struct timer *timer)
{
    struct timer *replacement = meld_all(timer->child);
    if (replacement)
        place(&replacement->sibling, timer->sibling);
    place(timer->link, replacement ? replacement : timer->sibling);
    timer->child = timer->sibling = NULL;
    timer->link = NULL;
}

static void heap_insert(struct timer *timer)
{
    if (timer->link)
        heap_remove(timer);
    timer->heap_key = timer->due_at;
    if (timer->due_at != FOREVER)
        place(&timer->loop->timers, meld(timer->loop->timers, timer));
}

void timer_init(struct timer *timer, struct loop *loop, void (*on_expiry)(struct timer *timer))
{
    *timer = (struct timer){loop, on_expiry, .due_at = FOREVER, .heap_key = FOREVER};
}

void timer_start(struct timer *timer, nanos delay)
{
    /* The delay is at least 1 ns, so that a timer which restarts itself waits for the next turn. */
    timer->due_at = delay == FOREVER ? FOREVER : loop_now(timer->loop) + MAX(delay, 1);
    if (timer->due_at < timer->heap_key)
        heap_insert(timer);
}

void timer_stop(struct timer *timer)
{
    timer->due_at = FOREVER;
    heap_insert(timer);
}

nanos timers_next(const struct loop *loop)
{
    return loop->timers ? loop->timers->heap_key : FOREVER;
}

void timers_run(struct loop *loop)
{
    while (loop->timers && loop->timers->heap_key <= loop_now(loop)) {
        struct timer *timer = loop->timers;
        if (timer->due_at > loop_now(loop)) {
            heap_insert(timer);
        } else {
            timer_stop(timer);
            timer->on_expiry(timer);
        }
    }
}
