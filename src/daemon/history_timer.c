#include "daemon/history_timer.h"

#include "daemon/runtime/report.h"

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
    timer_start(&history->timer,
                history->ended_at + HISTORY_INTERVAL - loop_now(history->timer.loop));
}

static void on_timer(struct timer *timer)
{
    struct history_timer *history = CONTAINER_OF(timer, struct history_timer, timer);
    advance(history, (loop_now(timer->loop) - history->ended_at) / HISTORY_INTERVAL);
}

void history_timer_start(struct history_timer *history, const struct runtime *runtime,
                         struct loop *loop)
{
    *history = (struct history_timer){.runtime = runtime, .ended_at = loop_now(loop)};
    timer_init(&history->timer, loop, on_timer);
    advance(history, 0);
}
