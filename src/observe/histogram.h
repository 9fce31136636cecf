/* A latency histogram with fixed buckets, stored as counters. Each worker adds to its own row, and
 * any thread may read the totals. */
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

/* One latency, ready to be added to several histograms. */
struct histogram_sample {
    unsigned bucket;
    uint64_t microseconds;
};

bool histogram_init(struct counters *cells, unsigned workers);
struct histogram_sample histogram_add(struct counters *cells, unsigned worker, nanos latency);
void histogram_read(const struct counters *cells, struct histogram *histogram);

/* The cumulative count of `bucket` and all lower buckets. */
uint64_t histogram_count(const struct histogram *histogram, size_t bucket);
double histogram_sum_seconds(const struct histogram *histogram);

/* Returns the quantile in seconds, interpolated within its bucket, or NAN if the histogram is
 * empty. */
double histogram_quantile(const struct histogram *histogram, double quantile);
