#include "upstream/pool/load.h"
#include "pools.h"
#include "upstream/pick/cost.h"
#include "upstream/pool/outlier.h"

#define NOW HOUR
#define MS MILLISECOND

static const struct {
    struct load_estimate estimate;
    unsigned weight;
    nanos quickest;
    double ratio; /* relative to an idle backend with no history */
} costs[] = {
    {{3, 0, 1, 1}, 1, FOREVER, 4},
    {{3, 0, 1, 1}, 8, FOREVER, 0.5},
    {{0, 0, 1, 1}, 1, 10 * MS, 1},
    {{0, 25 * MS, 1, 1}, 1, 10 * MS, 1},
    {{0, 105 * MS, 1, 1}, 1, 10 * MS, 9},
    {{0, 4 * MS, 1, 1}, 1, MICROSECOND, 1},
    {{0, 8 * MS + 2, 1, 1}, 1, 1, 4},
    {{0, MINUTE, 1, 1}, 1, FOREVER, 1},
    {{0, 0, 2.1, 1}, 1, FOREVER, 2},
    {{10, 0, 0, 1}, 1, FOREVER, 1},
    {{1, 45 * MS, 2.1, 5}, 1, 10 * MS, 2 * 3 * 2 * 5},
};

TEST_EACH(cost_multiplies_work_slowness_load_and_surge_over_weight, costs)
{
    double idle = cost_of((struct load_estimate){0, 0, 1, 1}, 1, FOREVER);
    ck_assert_double_eq_tol(cost_of(costs[_i].estimate, costs[_i].weight, costs[_i].quickest) /
                                idle,
                            costs[_i].ratio, 1e-9);
}

static const struct {
    nanos before; /* 0 for no earlier answer */
    nanos pause;
    nanos latency;
    bool has_failed;
    nanos after;
} answers[] = {
    {0, 0, 80 * MS, false, 80 * MS},
    {20 * MS, SECOND, 100 * MS, false, 60 * MS},
    {100 * MS, SECOND, 20 * MS, false, 90 * MS},
    {100 * MS, MINUTE, 20 * MS, false, 20 * MS},
    {0, 0, MICROSECOND, true, 10 * MS},
    {100 * MS, SECOND, MICROSECOND, true, 200 * MS},
    {50 * SECOND, SECOND, MICROSECOND, true, MINUTE},
};

TEST_EACH(latency_rises_faster_than_it_falls_and_a_failure_is_never_quick, answers)
{
    struct endpoint endpoint = {.latency = answers[_i].before, .answered_at = NOW};
    load_record_latency(&endpoint, answers[_i].latency, answers[_i].has_failed,
                        NOW + answers[_i].pause);
    ck_assert_int_eq(endpoint.latency, answers[_i].after);
}

TEST(a_slow_backend_is_forgotten_only_while_it_is_idle)
{
    struct model model;
    const struct pool *pool = start_pool(&model, "balance: p2c", "1");
    struct endpoint *endpoint = endpoint_at(pool, 0);
    load_record_latency(endpoint, 100 * MS, false, NOW);
    ck_assert_int_eq(load_estimate_of(pool, endpoint, NOW + SECOND).latency, 100 * MS);
    ck_assert_int_eq(load_estimate_of(pool, endpoint, NOW + MINUTE).latency, 0);
    struct lease lease = lease_for(pool, 0, NOW);
    ck_assert_int_eq(load_estimate_of(pool, endpoint, NOW + MINUTE).latency, 100 * MS);
    lease_release(&lease, NOW);
    model_finish(&model);
}

/* Of three backends, a reports 1 and b reports 3. */
static const struct pool *start_reporting(struct model *model)
{
    static const struct health_config health = {.interval = 2 * SECOND, .timeout = SECOND};
    const struct pool *pool = start_pool(model, "balance: least_load", "111");
    load_record_in_band(endpoint_at(pool, 0), &health, 1, NOW);
    load_record_in_band(endpoint_at(pool, 1), &health, 3, NOW);
    return pool;
}

static const struct {
    nanos age;
    double loads[3];
} reports[] = {{0, {0.5, 1.5, 1}}, {7 * SECOND - 1, {0.5, 1.5, 1}}, {7 * SECOND, {1, 1, 1}}};

TEST_EACH(a_report_counts_against_the_average_until_it_is_stale, reports)
{
    struct model model;
    const struct pool *pool = start_reporting(&model);
    for (int i = 0; i < 3; i++)
        ck_assert_double_eq(
            load_estimate_of(pool, endpoint_at(pool, i), NOW + reports[_i].age).load,
            reports[_i].loads[i]);
    model_finish(&model);
}

TEST(the_lowest_report_gets_the_most_work_but_no_stampede)
{
    struct model model;
    const struct pool *pool = start_reporting(&model);
    for (unsigned turn = 0; turn < 900; turn++)
        place(pool, turn, NOW);
    ck_assert_uint_gt(endpoint_at(pool, 0)->picks, 450);
    ck_assert_uint_lt(endpoint_at(pool, 0)->picks, 650);
    ck_assert_uint_gt(endpoint_at(pool, 1)->picks, 150);
    model_finish(&model);
}

/* Each backend fails the given tenths of its requests. Returns how long backend a is first ejected
 * for. */
static nanos run_traffic(const struct pool *pool, const char *tenths, unsigned requests, nanos now)
{
    nanos time_aside = 0;
    for (unsigned turn = 0; turn < requests; turn++) {
        int index = place(pool, turn, now);
        HOLDS(index != PICK_NONE);
        struct endpoint *endpoint = endpoint_at(pool, index);
        if ((int)(endpoint->picks * 3 % 10) >= tenths[index] - '0')
            continue;
        outlier_count_failure(pool, endpoint, now);
        struct outlier outlier = outlier_detect(pool, endpoint, false, now);
        if (outlier.ejection_time > 0)
            endpoint->ejected_until = now + outlier.ejection_time;
        time_aside = time_aside == 0 && index == 0 ? outlier.ejection_time : time_aside;
    }
    return time_aside;
}

static const struct {
    const char *settings;
    const char *weights;
    const char *tenths;
    unsigned requests;
    int aside;
} outliers[] = {
    {"retries: 0", "1111", "5000", 400, 1},
    {"retries: 0", "1111", "9111", 400, 1},
    {"retries: 0", "1111", "3111", 400, 0},
    {"retries: 0", "1111", "9999", 400, 0},
    {"retries: 0", "1111", "9000", 28, 0},
    {"retries: 0", "11", "90", 400, 1},
    {"retries: 0", "1", "9", 400, 0},
    {"retries: 0", "11199", "99900", 2000, 2},
    {"passive_health: {outlier_ratio: off}", "1111", "9000", 400, 0},
};

TEST_EACH(only_backends_far_worse_than_their_peers_are_set_aside_and_at_most_half, outliers)
{
    struct model model;
    const struct pool *pool = start_pool(&model, outliers[_i].settings, outliers[_i].weights);
    run_traffic(pool, outliers[_i].tenths, outliers[_i].requests, NOW);
    int aside = 0;
    for (size_t i = 0; i < pool->backends.count; i++) {
        HOLDS(endpoint_is_up(endpoint_at(pool, i)) || outliers[_i].tenths[i] > '1');
        aside += !endpoint_is_up(endpoint_at(pool, i));
    }
    ck_assert_int_eq(aside, outliers[_i].aside);
    model_finish(&model);
}

TEST(the_time_aside_doubles_up_to_a_limit_until_the_backend_behaves)
{
    static const int seconds[] = {10, 20, 40, 80, 160, 300, 300};
    struct model model;
    const struct pool *pool = start_pool(&model, "retries: 0", "1111");
    nanos now = NOW;
    for (size_t i = 0; i < LENGTH_OF(seconds); i++) {
        ck_assert_int_eq(run_traffic(pool, "9000", 400, now), seconds[i] * SECOND);
        now += seconds[i] * SECOND + MINUTE;
        endpoint_at(pool, 0)->ejected_until = 0;
    }
    ck_assert_int_eq(run_traffic(pool, "9000", 400, now + HOUR), 10 * SECOND);
    model_finish(&model);
}
