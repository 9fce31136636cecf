#include <math.h>
#include <stdlib.h>

#include "observe/histogram.h"
#include "unit.h"

static struct histogram histogram_of(const nanos *latencies, size_t count)
{
    struct counters cells;
    struct histogram histogram;
    HOLDS(histogram_init(&cells, 2));
    for (size_t i = 0; i < count; i++)
        histogram_add(&cells, i % 2, latencies[i]);
    histogram_read(&cells, &histogram);
    counters_free(&cells);
    return histogram;
}

TEST_TIMES(a_bucket_holds_latencies_up_to_exactly_its_label, HISTOGRAM_BUCKETS - 1)
{
    nanos bound = llround(strtod(histogram_bounds[_i].seconds, NULL) * SECOND);
    struct histogram histogram = histogram_of((nanos[]){bound, bound + 1}, 2);
    ck_assert_uint_eq(histogram_count(&histogram, _i), 1);
    ck_assert_uint_eq(histogram_count(&histogram, _i + 1), 2);
}

TEST(a_histogram_sums_the_latencies_of_all_workers)
{
    struct histogram histogram = histogram_of((nanos[]){250 * MICROSECOND, HOUR}, 2);
    ck_assert_double_eq_tol(histogram_sum_seconds(&histogram), 3600.00025, 1e-9);
}

static const double quantiles[][2] = {{0.25, 0.00025}, {0.5, 0.0005}, {0.625, 0.75}, {0.99, 60}};

TEST_EACH(a_quantile_is_interpolated_within_its_bucket, quantiles)
{
    struct histogram histogram = histogram_of((nanos[]){0, 1, SECOND, HOUR}, 4);
    ck_assert_double_eq_tol(histogram_quantile(&histogram, quantiles[_i][0]), quantiles[_i][1],
                            1e-9);
}

TEST(an_empty_histogram_has_no_quantile)
{
    ck_assert(isnan(histogram_quantile(&(struct histogram){0}, 0.5)));
}
