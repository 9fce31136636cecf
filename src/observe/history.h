/* A listener's traffic in each interval of the last five minutes. Only the control thread may use a
 * history. A zeroed one is that of a listener that has had no traffic. */
#pragma once

#include "observe/histogram.h"

#define HISTORY_INTERVAL (5 * SECOND)
#define HISTORY_LENGTH 60

enum history_series {
    HISTORY_REQUESTS,
    HISTORY_4XX,
    HISTORY_5XX,
    HISTORY_FAILED,
    HISTORY_LIMITED,
    HISTORY_SERIES_COUNT,
};

extern const char *const history_series_names[HISTORY_SERIES_COUNT];

struct history_point {
    uint64_t counts[HISTORY_SERIES_COUNT];
    double p99_seconds;
    bool has_p99;
};

struct listener_history {
    struct history_point points[HISTORY_LENGTH]; /* oldest first */

    /* The listener's totals when the last interval ended. */
    uint64_t counts[LISTENER_COUNTER_COUNT];
    struct histogram latency;

    /* What the interval in progress had counted in the process that an upgrade replaced. */
    uint64_t inherited[HISTORY_SERIES_COUNT];
};

/* What the listener's totals have gained since the last interval ended. */
uint64_t history_gain(const struct listener_history *history, enum history_series series,
                      bool counts_connections, const uint64_t counts[LISTENER_COUNTER_COUNT]);

/* Ends some intervals, and shares among them what the listener's totals have gained. With no
 * intervals, it only notes the totals. */
void history_advance(struct listener_history *history, size_t intervals, bool counts_connections,
                     const uint64_t counts[LISTENER_COUNTER_COUNT],
                     const struct histogram *latency);
