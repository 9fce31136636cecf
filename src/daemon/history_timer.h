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

/* The history begins now, so it leaves out the counts that an upgrade has handed over. */
void history_timer_start(struct history_timer *history, const struct runtime *runtime,
                         struct loop *loop);
