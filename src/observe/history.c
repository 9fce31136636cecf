#include "observe/history.h"

#include <math.h>

const char *const history_series_names[HISTORY_SERIES_COUNT] = {
    [HISTORY_REQUESTS] = "requests", [HISTORY_4XX] = "responses_4xx",
    [HISTORY_5XX] = "responses_5xx", [HISTORY_FAILED] = "failed",
    [HISTORY_LIMITED] = "limited",
};

uint64_t history_gain(const struct listener_history *history, enum history_series series,
                      bool counts_connections, const uint64_t counts[LISTENER_COUNTER_COUNT])
{
    const unsigned counters[HISTORY_SERIES_COUNT] = {
        [HISTORY_REQUESTS] = counts_connections ? LISTENER_ACCEPTED : LISTENER_REQUESTS,
        [HISTORY_4XX] = LISTENER_4XX,
        [HISTORY_5XX] = LISTENER_5XX,
        [HISTORY_FAILED] = LISTENER_UNANSWERED,
        [HISTORY_LIMITED] = REJECTED_LIMIT,
    };
    return counts[counters[series]] - history->counts[counters[series]] +
           history->inherited[series];
}

void history_advance(struct listener_history *history, size_t intervals, bool counts_connections,
                     const uint64_t counts[LISTENER_COUNTER_COUNT], const struct histogram *latency)
{
    struct histogram recent = *latency;
    for (size_t i = 0; i < LENGTH_OF(recent.cells); i++)
        recent.cells[i] -= history->latency.cells[i];
    double p99 = histogram_quantile(&recent, 0.99);

    size_t added = MIN(intervals, HISTORY_LENGTH);
    struct history_point *points = history->points;
    memmove(points, points + added, (HISTORY_LENGTH - added) * sizeof *points);
    for (size_t age = 0; age < added; age++) {
        struct history_point *point = &points[HISTORY_LENGTH - 1 - age];
        *point = (struct history_point){.p99_seconds = p99, .has_p99 = !isnan(p99)};
        for (size_t i = 0; i < HISTORY_SERIES_COUNT; i++) {
            uint64_t gained = history_gain(history, i, counts_connections, counts);
            point->counts[i] = gained / intervals + (age < gained % intervals);
        }
    }
    memcpy(history->counts, counts, sizeof history->counts);
    history->latency = *latency;
    memset(history->inherited, 0, sizeof history->inherited);
}
