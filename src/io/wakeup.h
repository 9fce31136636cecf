/* Wakes a loop to run a callback. Any thread may send a wakeup. Several that are sent before the
 * callback runs count as one. */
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

/* Wakeups that are sent together. The group must be complete before any thread sends it. */
struct wakeup_group {
    struct wakeup *first;
};

void wakeup_init(struct wakeup *wakeup, struct loop *loop,
                 void (*on_wakeup)(struct wakeup *wakeup));
void wakeup_send(struct wakeup *wakeup);

/* Cancels a pending wakeup. Call it on the wakeup's own loop, once no thread can send it any
 * more. */
void wakeup_cancel(struct wakeup *wakeup);

void wakeup_group_add(struct wakeup_group *group, struct wakeup *wakeup);
void wakeup_group_send(const struct wakeup_group *group);
