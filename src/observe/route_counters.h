/* The counters of one route. A file may have many thousands of routes, so a worker gets its row on
 * first use, and a row has cells only for the counters that are not zero. Each worker writes its
 * own row, and any thread may read the totals. */
#pragma once

#include "observe/histogram.h"

#define CACHE_RESULT_COUNT (CACHE_PASSED + 1)
#define FIRST_STATUS 100
#define OTHER_STATUS 600 /* stands for every status from 600 up */
#define ROUTE_STATUS_COUNT (OTHER_STATUS - FIRST_STATUS + 1)

/* A route has the counters of a listener, under the same numbers, and then these. */
enum route_counter {
    ROUTE_FIRST_BUCKET = LISTENER_COUNTER_COUNT,
    ROUTE_LATENCY_SUM = ROUTE_FIRST_BUCKET + HISTOGRAM_BUCKETS,
    ROUTE_FIRST_CACHE_RESULT,
    ROUTE_FIRST_STATUS = ROUTE_FIRST_CACHE_RESULT + CACHE_RESULT_COUNT,
    ROUTE_COUNTER_COUNT = ROUTE_FIRST_STATUS + ROUTE_STATUS_COUNT,
};

struct route_totals {
    uint64_t cells[ROUTE_COUNTER_COUNT];
};

struct route_counters {
    struct route_row *_Atomic *rows; /* one for each worker; NULL until that worker counts */
    unsigned workers;
};

bool route_counters_init(struct route_counters *counters, unsigned workers);
void route_counters_free(struct route_counters *counters);

/* These two lose the count if memory runs out. */
void route_counters_add(struct route_counters *counters, unsigned worker, unsigned counter,
                        uint64_t amount);
void route_counters_add_latency(struct route_counters *counters, unsigned worker,
                                struct histogram_sample latency);

/* Adds the route's counts to `totals`. The classes of statuses are not kept, and stay as they are.
 */
void route_counters_sum(const struct route_counters *counters, struct route_totals *totals);

/* A measure of all the work so far, which is quicker to read than the totals: one for each request
 * or connection, and one for each 100 ms of latency. */
uint64_t route_counters_work(const struct route_counters *counters);

static inline unsigned route_status_counter(unsigned status)
{
    return ROUTE_FIRST_STATUS + MIN(MAX(status, FIRST_STATUS), OTHER_STATUS) - FIRST_STATUS;
}

/* A total may wrap around below zero. That is undone when enough is added to it. */
void route_totals_add(struct route_totals *totals, const struct route_totals *more);
void route_totals_subtract(struct route_totals *totals, const struct route_totals *less);
bool route_totals_are_zero(const struct route_totals *totals);
