/* News without content, for a loop: any thread may ring, and rings not yet heard count as one. */
#pragma once

#include "base/macros.h"
#include "io/loop.h"

struct wakeup {
    struct loop_message message;
    struct loop *loop;
    void (*on_wakeup)(struct wakeup *wakeup);
    atomic_bool is_pending;
    struct wakeup *next_in_group;
};

/* Bells that are rung together. It is filled before any thread rings it. */
struct wakeup_group {
    struct wakeup *first;
};

void wakeup_init(struct wakeup *wakeup, struct loop *loop,
                 void (*on_wakeup)(struct wakeup *wakeup));
void wakeup_send(struct wakeup *wakeup);

/* For the bell's own loop, once nobody can ring it: takes back a ring that is not yet heard. */
void wakeup_cancel(struct wakeup *wakeup);

void wakeup_group_add(struct wakeup_group *group, struct wakeup *wakeup);
void wakeup_group_send(const struct wakeup_group *group);
