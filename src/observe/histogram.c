#include "observe/histogram.h"

#include <math.h>

#define SUM HISTOGRAM_BUCKETS

/* clang-format off */
#define BOUND(seconds) {(nanos)((seconds) * SECOND), #seconds}
const struct histogram_bound histogram_bounds[HISTOGRAM_BUCKETS] = {
    BOUND(0.0005), BOUND(0.001), BOUND(0.0025), BOUND(0.005), BOUND(0.01), BOUND(0.025),
    BOUND(0.05), BOUND(0.1), BOUND(0.25), BOUND(0.5), BOUND(1), BOUND(2.5), BOUND(5), BOUND(10),
    BOUND(30), BOUND(60), {FOREVER, "+Inf"},
};
/* clang-format on */

bool histogram_init(struct counters *cells, unsigned workers)
{
    return counters_init(cells, HISTOGRAM_BUCKETS + 1, workers);
}

struct histogram_sample histogram_add(struct counters *cells, unsigned worker, nanos latency)
{
    unsigned bucket = 0;
    while (latency > histogram_bounds[bucket].max)
        bucket++;
    struct histogram_sample sample = {bucket, latency / MICROSECOND};
    counters_add(cells, worker, bucket, 1);
    counters_add(cells, worker, SUM, sample.microseconds);
    return sample;
}

void histogram_read(const struct counters *cells, struct histogram *histogram)
{
    counters_read(cells, LENGTH_OF(histogram->cells), histogram->cells);
}

uint64_t histogram_count(const struct histogram *histogram, size_t bucket)
{
    uint64_t count = 0;
    for (size_t i = 0; i <= bucket; i++)
        count += histogram->cells[i];
    return count;
}

double histogram_sum_seconds(const struct histogram *histogram)
{
    return (double)histogram->cells[SUM] / 1e6;
}

double histogram_quantile(const struct histogram *histogram, double quantile)
{
    double rank = quantile * (double)histogram_count(histogram, HISTOGRAM_BUCKETS - 1);
    double lower = 0;
    for (size_t i = 0; rank > 0 && i < HISTOGRAM_BUCKETS - 1; i++) {
        double upper = to_seconds(histogram_bounds[i].max);
        double count = (double)histogram->cells[i];
        if (rank <= count)
            return round((lower + (upper - lower) * rank / count) * 1e6) / 1e6;
        rank -= count;
        lower = upper;
    }
    return rank > 0 ? lower : NAN;
}
