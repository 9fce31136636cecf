/* The bad day, on a simulated clock. Each test runs with several seeds. In every other run the
 * backends give no answer to a client that has left, as over HTTP/2. */
#include "traffic.h"

#define SEEDS 4
#define CAPACITY 320.0 /* of four backends, each with four slots and a service time of 50 ms */

static struct phase steady(nanos length, double rate, nanos patience)
{
    return (struct phase){length, rate, .kinds = {{1, 1, patience, .priority = PRIORITY_NORMAL}}};
}

static struct experiment four_backends(int run)
{
    struct experiment experiment = equal_backends(4, 4, 50 * MS, run);
    experiment.sigma = run / 2 % 2 * 0.5;
    hide_late_answers(&experiment, run % 2);
    return experiment;
}

/* The phases are the surge, two seconds to recover, and the calm after them. */
static struct experiment surge(int run, double times)
{
    struct experiment experiment = four_backends(run);
    experiment.phases[0] = steady(8 * SECOND, times * CAPACITY, SECOND);
    experiment.phases[1] = steady(2 * SECOND, CAPACITY / 2, SECOND);
    experiment.phases[2] = steady(2 * SECOND, CAPACITY / 2, SECOND);
    return experiment;
}

static void assert_rides_out_surge(const struct experiment *experiment, double min_goodput)
{
    ck_assert_double_ge(goodput_of(experiment, 0), min_goodput);
    ck_assert_double_le(share_lost(experiment->fates[2][0]), 0.005);
    ck_assert_uint_gt(count_in(experiment, 0, FATE_SHED),
                      5 * count_in(experiment, 0, FATE_GAVE_UP));
}

static const char *const pickers[] = {"balance: smooth_wrr", "balance: p2c", "balance: first",
                                      "balance: rendezvous"};

TEST_TIMES(a_surge_is_served_at_capacity_and_the_rest_is_shed, SEEDS *LENGTH_OF(pickers))
{
    struct experiment experiment = surge(_i % SEEDS, 2);
    experiment.settings = pickers[_i / SEEDS];
    run_experiment(&experiment);
    assert_rides_out_surge(&experiment, 0.95);
}

TEST(without_overload_control_a_surge_collapses_the_pool)
{
    struct experiment experiment = surge(0, 2);
    experiment.settings = "overload: off";
    run_experiment(&experiment);
    ck_assert_double_le(goodput_of(&experiment, 0), 0.3);
    ck_assert_double_ge(share_lost(experiment.fates[2][0]), 0.99);
    ck_assert_uint_eq(count_all(&experiment, FATE_SHED), 0);
}

TEST_TIMES(a_capped_backend_never_holds_over_twice_its_cap, SEEDS)
{
    struct experiment experiment = surge(_i, 2);
    experiment.max_connections = 4;
    run_experiment(&experiment);
    assert_rides_out_surge(&experiment, 0.95);
    ck_assert_uint_le(most_held_of(&experiment), 8);
}

TEST(a_cap_holds_even_if_every_client_gives_up)
{
    struct experiment experiment = equal_backends(1, 2, 3 * SECOND, 0);
    experiment.max_connections = 2;
    experiment.phases[0] = steady(20 * SECOND, 20, 200 * MS);
    run_experiment(&experiment);
    ck_assert_uint_eq(most_held_of(&experiment), 4);
}

TEST_TIMES(once_shedding_has_begun_a_refusal_is_quick, SEEDS)
{
    struct experiment experiment = four_backends(_i);
    experiment.phases[0] = experiment.phases[1] = steady(4 * SECOND, 2 * CAPACITY, SECOND);
    run_experiment(&experiment);
    ck_assert_uint_eq(count_in(&experiment, 1, FATE_GAVE_UP), 0);
    ck_assert_int_le(experiment.slowest[1][FATE_SHED], 500 * MS);
    ck_assert_int_le(experiment.slowest[1][FATE_SERVED], 800 * MS);
}

TEST_TIMES(short_deadlines_and_long_ones_are_both_found, 2 * SEEDS)
{
    nanos service_time = _i < SEEDS ? 5 * MS : SECOND;
    struct experiment experiment = equal_backends(2, 4, service_time, _i);
    experiment.sigma = 0.3;
    hide_late_answers(&experiment, _i % 2);
    experiment.phases[0] = steady(MAX(5 * SECOND, 200 * service_time),
                                  16 / to_seconds(service_time), 12 * service_time);
    run_experiment(&experiment);
    ck_assert_double_ge(goodput_of(&experiment, 0), 0.85);
}

TEST_TIMES(daemons_that_share_a_pool_each_find_their_part, SEEDS)
{
    struct experiment experiment = surge(_i, 2);
    experiment.balancers = 4;
    run_experiment(&experiment);
    ck_assert_double_ge(goodput_of(&experiment, 0), 0.8);
}

TEST_TIMES(a_queue_is_found_among_long_polls, SEEDS)
{
    struct experiment experiment = surge(_i, 3);
    experiment.phases[0].kinds[0].share = 2.0 / 3;
    experiment.phases[0].kinds[1] = (struct kind){1.0 / 3, 0, SECOND, 20 * SECOND, PRIORITY_NORMAL};
    run_experiment(&experiment);
    ck_assert_double_ge(goodput_of(&experiment, 0), 0.8);
}

/* The phases are the calm, the first seconds of the sale, and the rest of it. */
TEST_TIMES(high_priority_is_served_at_five_times_the_capacity, 2 * SEEDS)
{
    struct experiment experiment = four_backends(_i % SEEDS);
    experiment.max_connections = _i < SEEDS ? 0 : 4;
    experiment.phases[0] = steady(2 * SECOND, CAPACITY / 2, SECOND);
    for (size_t i = 1; i <= 2; i++)
        experiment.phases[i] = (struct phase){i == 1 ? 3 * SECOND : 7 * SECOND, 5 * CAPACITY,
                                              .kinds = {{0.1, 1, SECOND, 0, PRIORITY_HIGH},
                                                        {0.05, 1, SECOND, 0, PRIORITY_NORMAL},
                                                        {0.85, 1, SECOND, 0, PRIORITY_LOW}}};
    run_experiment(&experiment);
    ck_assert_double_le(share_lost(experiment.fates[1][0]), 0.03);
    ck_assert_double_le(share_lost(experiment.fates[2][0]), 0.001);
    ck_assert_double_le(share_lost(experiment.fates[2][1]), 0.02);
    ck_assert_double_ge(share_lost(experiment.fates[2][2]), 0.9);
}

/* The phases are the calm, 4 s and then 6 s frozen, 3 s to come back, and the calm again. */
TEST_TIMES(a_frozen_backend_is_passed_over_and_comes_back, 2 * SEEDS)
{
    static const nanos seconds[] = {2, 4, 6, 3, 3};
    struct experiment experiment = four_backends(_i % SEEDS);
    experiment.settings = _i < SEEDS ? "balance: smooth_wrr" : "balance: rendezvous";
    experiment.backends[1].frozen_from = 2 * SECOND;
    experiment.backends[1].frozen_until = 12 * SECOND;
    for (size_t i = 0; i < LENGTH_OF(seconds); i++)
        experiment.phases[i] = steady(seconds[i] * SECOND, CAPACITY / 2, SECOND);
    run_experiment(&experiment);
    if (_i < SEEDS)
        ck_assert_double_le(share_lost(experiment.fates[1][0]), 0.03);
    ck_assert_double_le(share_lost(experiment.fates[2][0]), 0.01);
    ck_assert_double_eq(share_lost(experiment.fates[4][0]), 0);
    ck_assert_double_ge(experiment.picks[4][1], 0.2 * count_in(&experiment, 4, FATE_SERVED));
}

TEST_TIMES(a_backend_that_returns_to_an_overloaded_pool_is_not_flooded, SEEDS)
{
    struct experiment experiment = four_backends(_i);
    experiment.backends[1].frozen_from = 4 * SECOND;
    experiment.backends[1].frozen_until = 8 * SECOND;
    experiment.phases[0] = steady(12 * SECOND, 4 * CAPACITY, SECOND);
    experiment.phases[1] = steady(4 * SECOND, 4 * CAPACITY, SECOND);
    run_experiment(&experiment);
    ck_assert_double_ge(goodput_of(&experiment, 0), 0.8);
    ck_assert_double_ge(goodput_of(&experiment, 1), 0.95);
    ck_assert_uint_le(experiment.backends[1].most_held, 150);
}

TEST_TIMES(a_pool_whose_backends_slow_down_serves_what_it_can, SEEDS)
{
    struct experiment experiment = four_backends(_i);
    experiment.phases[0] = steady(2 * SECOND, 200, SECOND);
    experiment.phases[1] = steady(9 * SECOND, 200, SECOND);
    experiment.phases[1].kinds[0].work = 3;
    run_experiment(&experiment);
    ck_assert_double_ge(goodput_of(&experiment, 1), 0.85);
}

/* Left alone, the backends would take 13 s to catch up. Only their late answers show how far behind
 * they are. */
TEST_TIMES(a_pool_catches_up_soon_after_all_of_its_backends_pause, SEEDS)
{
    struct experiment experiment = four_backends(_i);
    hide_late_answers(&experiment, false);
    for (size_t i = 0; i < 4; i++) {
        experiment.backends[i].frozen_from = 3 * SECOND;
        experiment.backends[i].frozen_until = 6 * SECOND;
    }
    experiment.phases[0] = steady(13 * SECOND, 260, SECOND);
    experiment.phases[1] = steady(3 * SECOND, 260, SECOND);
    run_experiment(&experiment);
    ck_assert_double_le(share_lost(experiment.fates[1][0]), 0.02);
}

TEST_TIMES(a_backend_that_is_ten_times_slower_costs_no_client, SEEDS)
{
    struct experiment experiment = equal_backends(4, 4, 5 * MS, _i);
    experiment.sigma = 0.5;
    hide_late_answers(&experiment, _i % 2);
    experiment.backends[2].mean_time *= 10;
    experiment.phases[0] = steady(20 * SECOND, 400, SECOND);
    run_experiment(&experiment);
    ck_assert_double_le(share_lost(experiment.fates[0][0]), 0.002);
    ck_assert_uint_eq(count_all(&experiment, FATE_SHED), 0);
}

TEST_TIMES(a_backend_that_is_too_slow_without_a_queue_is_passed_over, SEEDS)
{
    struct experiment experiment = equal_backends(4, 256, 150 * MS, _i);
    experiment.sigma = 0.3;
    hide_late_answers(&experiment, _i % 2);
    experiment.backends[2].mean_time *= 10;
    experiment.phases[0] = steady(3 * SECOND, 400, SECOND);
    experiment.phases[1] = steady(15 * SECOND, 400, SECOND);
    run_experiment(&experiment);
    ck_assert_double_le(share_lost(experiment.fates[1][0]), 0.01);
}

TEST_TIMES(clients_that_wait_are_never_shed, SEEDS)
{
    struct experiment experiment = four_backends(_i);
    experiment.phases[0] = steady(5 * SECOND, 3 * CAPACITY, FOREVER);
    experiment.phases[0].burst = 3000;
    run_experiment(&experiment);
    ck_assert_double_eq(share_lost(experiment.fates[0][0]), 0);
}

TEST_TIMES(impatient_clients_in_a_burst_cost_the_others_nothing, 2 * SEEDS)
{
    struct experiment experiment = four_backends(_i % SEEDS);
    experiment.max_connections = _i < SEEDS ? 0 : 4;
    experiment.phases[0] = (struct phase){5 * SECOND,
                                          CAPACITY / 2,
                                          {{0.5, 1, FOREVER, 0, PRIORITY_NORMAL},
                                           {0.25, 1, 100 * MS, 0, PRIORITY_NORMAL},
                                           {0.25, 1, SECOND, 0, PRIORITY_NORMAL}},
                                          .burst = 600};
    run_experiment(&experiment);
    ck_assert_double_eq(share_lost(experiment.fates[0][0]), 0);
}

/* By Little's law the backlog rises with the latency, just as it does in a queue. */
TEST_TIMES(a_backend_that_slows_little_by_little_without_a_queue_loses_nothing, 24)
{
    struct experiment experiment = equal_backends(1 + _i % 3, 256, MS, _i);
    experiment.sigma = 0.05 * (_i / 3 % 2);
    nanos slowest = _i / 6 % 2 ? 800 * MS : 500 * MS;
    for (size_t i = 0; i < 3; i++) {
        experiment.phases[i] = steady((_i < 12 ? 2 : 5) * SECOND, 300, SECOND);
        experiment.phases[i].kinds[0].idle_time = i < 2 ? 50 * MS : slowest;
    }
    experiment.phases[1].ramp = slowest - 50 * MS;
    run_experiment(&experiment);
    ck_assert_uint_eq(count_all(&experiment, FATE_SHED), 0);
    ck_assert_uint_le(count_all(&experiment, FATE_GAVE_UP), 1);
}

/* One client cancels after 30 ms, as often as the others ask at all. */
TEST_TIMES(one_impatient_client_gets_no_patient_one_shed, 2 * SEEDS)
{
    struct experiment experiment = equal_backends(2, 4, 80 * MS, _i);
    experiment.sigma = 0.3;
    experiment.max_connections = 4;
    for (size_t i = 0; i < 3; i++) {
        double patient_rate = i == 1 && _i >= SEEDS ? 110 : 60;
        experiment.phases[i] = (struct phase){4 * SECOND, 2 * patient_rate,
                                              .kinds = {{0.5, 1, 10 * SECOND, 0, PRIORITY_NORMAL},
                                                        {0.5, 1, 30 * MS, 0, PRIORITY_NORMAL}}};
    }
    run_experiment(&experiment);
    ck_assert_uint_eq(count_all(&experiment, FATE_SHED), 0);
}

static void draw_kinds(struct phase *phase, struct random *random)
{
    static const nanos patiences[] = {50 * MS, 300 * MS, SECOND, SECOND, 5 * SECOND, FOREVER};
    static const nanos idle_times[] = {0,        0,        30 * MS,    100 * MS,
                                       200 * MS, 500 * MS, 2 * SECOND, 20 * SECOND};
    size_t count = 1 + random_below(random, 3);
    for (size_t i = 0; i < count; i++) {
        struct kind *kind = &phase->kinds[i];
        *kind = (struct kind){i + 1 == count ? 1 : draw(random), 1, .priority = PRIORITY_NORMAL};
        kind->patience = patiences[random_below(random, LENGTH_OF(patiences))];
        kind->idle_time = idle_times[random_below(random, LENGTH_OF(idle_times))];
    }
}

static void assert_loses_nothing(struct experiment *experiment)
{
    struct experiment control = *experiment;
    control.settings = "overload: off";
    run_experiment(experiment);
    run_experiment(&control);
    HOLDS(count_all(experiment, FATE_SHED) == 0 && count_all(experiment, FATE_FAILED) == 0);
    for (size_t phase = 0; phase < MAX_PHASES; phase++) {
        for (size_t kind = 0; kind < MAX_KINDS; kind++)
            HOLDS(experiment->fates[phase][kind][FATE_SERVED] >=
                  control.fates[phase][kind][FATE_SERVED]);
    }
}

/* The backends have room to spare, and the traffic changes abruptly every second or two: its rate,
 * its bursts, how long its requests take, and how long its clients wait. */
TEST_TIMES(a_healthy_pool_loses_nothing_whatever_its_traffic, 20)
{
    for (uint64_t seed = 10 * _i; seed < 10 * (_i + 1U); seed++) {
        struct random random = {seed};
        struct experiment experiment =
            equal_backends(1 + random_below(&random, 4), seed % 2 ? 256 : 16, 5 * MS, seed);
        experiment.sigma = 0.4 * random_below(&random, 4);
        hide_late_answers(&experiment, random_below(&random, 2));
        for (struct phase *phase = experiment.phases; phase < experiment.phases + MAX_PHASES;
             phase++) {
            phase->length = (nanos)((0.2 + 3 * draw(&random)) * SECOND);
            phase->rate = pow(10, 0.5 + 2.2 * draw(&random));
            phase->burst = random_below(&random, 3) == 0 ? random_below(&random, 500) : 0;
            draw_kinds(phase, &random);
        }
        assert_loses_nothing(&experiment);
    }
}

TEST_TIMES(a_healthy_pool_keeps_its_exact_order_under_steady_traffic, 20)
{
    struct random random = {_i};
    struct experiment experiment = equal_backends(4, 256, MS, _i);
    experiment.sigma = 0.4 * random_below(&random, 4);
    hide_late_answers(&experiment, _i % 2);
    experiment.phases[0].rate = pow(10, 0.5 + 2 * draw(&random));
    experiment.phases[0].length = (nanos)(10000 / experiment.phases[0].rate * SECOND);
    draw_kinds(&experiment.phases[0], &random);
    assert_loses_nothing(&experiment);
    ck_assert_uint_eq(experiment.out_of_turn, 0);
}
