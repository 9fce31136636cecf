/* Latencies in fixed buckets, kept as a row of counters. */
#pragma once

#include "base/clock.h"
#include "observe/counters.h"

#define HISTOGRAM_BUCKETS 17

extern const struct histogram_bound {
    nanos max;
    const char *seconds;
} histogram_bounds[HISTOGRAM_BUCKETS];

struct histogram {
    uint64_t cells[HISTOGRAM_BUCKETS + 1]; /* the last is the sum, in microseconds */
};

bool histogram_init(struct counters *cells, unsigned workers);
void histogram_add(struct counters *cells, unsigned worker, nanos latency);
void histogram_read(const struct counters *cells, struct histogram *histogram);

/* Of the bucket and all below it. */
uint64_t histogram_count(const struct histogram *histogram, size_t bucket);
double histogram_sum_seconds(const struct histogram *histogram);

/* In seconds, as if even within a bucket. NAN while there is nothing. */
double histogram_quantile(const struct histogram *histogram, double quantile);
