#include "upstream/pool/hedging.h"
#include "traffic.h"

static const struct hedge_config by_p95 = {.budget = {5, 100}};

/* Returns the client's latency. The second backend takes as long as `second`. */
static nanos hedge_once(struct hedging *hedging, nanos first, nanos second, unsigned *hedges)
{
    nanos delay = hedging_begin(hedging, &by_p95);
    nanos latency = first;
    if (first > delay && hedging_has_budget(hedging)) {
        hedging_spend(hedging);
        ++*hedges;
        latency = MIN(first, delay + second);
    }
    hedging_record_latency(hedging, latency);
    return latency;
}

static nanos draw_latency(struct random *random, double sigma)
{
    return draw(random) < 0.01 ? 500 * MS : (nanos)(5 * MS * draw_spread(random, sigma));
}

TEST_TIMES(hedges_hide_rare_stalls_within_their_budget, 12)
{
    struct hedging hedging = {0};
    struct random random = {_i};
    double sigma = 0.25 * (_i % 3);
    unsigned hedges = 0;
    unsigned slow = 0;
    for (int i = 0; i < 4000; i++) {
        nanos first = draw_latency(&random, sigma);
        slow += hedge_once(&hedging, first, draw_latency(&random, sigma), &hedges) > 100 * MS;
    }
    ck_assert_uint_le(slow, 8);
    ck_assert_uint_le(hedges, 4000 * 5 / 100 + 3);
}

TEST_TIMES(the_delay_follows_the_p95_of_the_pool, 4)
{
    struct hedging hedging = {0};
    struct random random = {_i};
    ck_assert_int_eq(hedging_begin(&hedging, &by_p95), FOREVER);
    for (nanos longest = 100 * MS; longest <= 10 * SECOND; longest *= 10) {
        for (int i = 0; i < 1000; i++)
            hedging_record_latency(&hedging, (nanos)(draw(&random) * (double)longest));
        ck_assert_double_eq_tol((double)hedging_begin(&hedging, &by_p95) / (double)longest, 1.04,
                                0.1);
    }
}

TEST(a_quiet_time_saves_only_a_few_hedges)
{
    struct hedging hedging = {0};
    for (int i = 0; i < 100000; i++)
        hedging_begin(&hedging, &by_p95);
    unsigned hedges = 0;
    for (; hedging_has_budget(&hedging); hedges++)
        hedging_spend(&hedging);
    ck_assert_uint_eq(hedges, 10);
}
