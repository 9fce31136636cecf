#include "daemon/history_timer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/runtime/report.h"
#include "daemon/runtime/state.h"
#include "daemon/runtime/state_history.h"

#define CLOCK_PATTERN "history_clock ENDED_AT INTERVALS"

static void plan_next(struct history_timer *history)
{
    timer_start(&history->timer,
                history->ended_at + HISTORY_INTERVAL - loop_now(history->timer.loop));
}

static void advance(struct history_timer *history, size_t intervals)
{
    LIST_EACH (node, &history->runtime->listeners.records) {
        struct listener *listener = RECORD_AT(node, struct listener);
        uint64_t counts[LISTENER_COUNTER_COUNT];
        struct histogram latency;
        counters_read(&listener->counters, LISTENER_COUNTER_COUNT, counts);
        histogram_read(&listener->latency, &latency);
        history_advance(&listener->history, intervals,
                        runtime_listener_is_tcp(history->runtime, listener), counts, &latency);
    }
    history->intervals += intervals;
    history->ended_at += (nanos)intervals * HISTORY_INTERVAL;
}

static void on_timer(struct timer *timer)
{
    struct history_timer *history = CONTAINER_OF(timer, struct history_timer, timer);
    advance(history, (loop_now(timer->loop) - history->ended_at) / HISTORY_INTERVAL);
    plan_next(history);
}

static void restore_clock(const struct words *words, void *context)
{
    struct history_timer *history = context;
    nanos ended_at = strtoll(words->items[0], NULL, 10);
    history->ended_at = MAX(0, MIN(ended_at, history->ended_at));
    history->intervals = strtoul(words->items[1], NULL, 10);
}

void history_timer_start(struct history_timer *history, const struct runtime *runtime,
                         struct slice state, struct loop *loop)
{
    *history = (struct history_timer){.runtime = runtime, .ended_at = loop_now(loop)};
    timer_init(&history->timer, loop, on_timer);
    advance(history, 0);
    state_each(state, CLOCK_PATTERN, restore_clock, history);
    state_restore_history(runtime, state);
    plan_next(history);
}

void history_timer_write(const struct history_timer *history, struct text *out)
{
    if (!history->runtime)
        return;
    text_printf(out, "history_clock %" PRId64 " %zu\n", history->ended_at, history->intervals);
    state_write_history(history->runtime, out);
}

static void note_found(const struct words *words UNUSED, void *is_found)
{
    *(bool *)is_found = true;
}

bool state_has_history(struct slice state)
{
    bool is_found = false;
    state_each(state, CLOCK_PATTERN, note_found, &is_found);
    return is_found;
}
