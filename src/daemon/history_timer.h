/* Adds an interval to each listener's history every few seconds, for the status page. Only the
 * control thread may call this. */
#pragma once

#include "daemon/runtime/runtime.h"

struct history_timer {
    const struct runtime *runtime; /* NULL unless it was started */
    struct timer timer;
    nanos ended_at;   /* when the last interval ended */
    size_t intervals; /* how many have ended */
};

/* Goes on with the history in the state that an upgrade has passed on, or else begins one. Call it
 * once the listeners' counters are restored, so that they are not taken for traffic. */
void history_timer_start(struct history_timer *history, const struct runtime *runtime,
                         struct slice state, struct loop *loop);

/* Adds the history to the state for an upgrade, unless the timer was never started. */
void history_timer_write(const struct history_timer *history, struct text *out);

bool state_has_history(struct slice state);
