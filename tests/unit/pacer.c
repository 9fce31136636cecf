#include "io/tls/pacer.h"
#include "base/random.h"
#include "unit.h"

#define STEPS 1000

static struct pacer pacer;
static struct list steps[STEPS];
static nanos now;

static void reset(void)
{
    pacer_init(&pacer);
    now = HOUR;
    for (size_t i = 0; i < STEPS; i++)
        list_init(&steps[i]);
}

static void add_range(size_t first, size_t end, unsigned queue)
{
    for (size_t i = first; i < end; i++)
        pacer_add(&pacer, &steps[i], queue, false);
}

/* Runs one slice in which every step takes `cost`, and returns how many ran. */
static unsigned run_slice(nanos cost)
{
    unsigned count = 0;
    pacer_begin_slice(&pacer, now);
    for (; pacer_next(&pacer); count++) {
        pacer.spent += cost;
        now += cost;
    }
    pacer_end_slice(&pacer, now);
    return count;
}

static void assert_order(const size_t *expected, size_t count)
{
    pacer_begin_slice(&pacer, now);
    for (size_t i = 0; i < count; i++)
        ck_assert_ptr_eq(pacer_next(&pacer), &steps[expected[i]]);
}

#define ASSERT_ORDER(...) \
    assert_order((size_t[]){__VA_ARGS__}, sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t))

TEST(a_handshake_runs_at_once_until_the_turn_is_used_up)
{
    reset();
    ck_assert(pacer_has_room(&pacer));
    pacer.spent += PACER_MIN_SLICE;
    ck_assert(!pacer_has_room(&pacer));
    pacer_skip_slice(&pacer);
    ck_assert(pacer_has_room(&pacer));
}

TEST(a_new_handshake_does_not_overtake_a_queued_one)
{
    reset();
    add_range(0, 1, 7);
    ck_assert(!pacer_has_room(&pacer));
    list_remove(&steps[0]);
    ck_assert(pacer_has_room(&pacer));
}

TEST(client_addresses_take_turns)
{
    reset();
    add_range(0, 500, 1);
    add_range(500, 502, 2);
    ASSERT_ORDER(0, 500, 1, 501, 2, 3);
}

TEST(every_second_step_is_for_a_backend)
{
    reset();
    for (size_t i = 0; i < 10; i++)
        add_range(i, i + 1, i);
    add_range(10, 12, PACER_OUTBOUND);
    ASSERT_ORDER(0, 10, 1, 11, 2, 3);
}

TEST(a_handshake_under_way_goes_before_new_ones)
{
    reset();
    add_range(0, 3, 1);
    pacer_add(&pacer, &steps[3], 1, true);
    ASSERT_ORDER(3, 0, 1, 2);
}

TEST(handshakes_get_as_much_time_as_other_work_within_bounds)
{
    reset();
    add_range(0, STEPS, 1);
    nanos cost = 100 * MICROSECOND;
    ck_assert_uint_eq(run_slice(cost), PACER_MIN_SLICE / cost);
    now += 3 * MILLISECOND;
    ck_assert_uint_eq(run_slice(cost), 30);
    now += SECOND;
    ck_assert_uint_eq(run_slice(cost), PACER_MAX_SLICE / cost);
}

TEST_TIMES(every_step_runs_once_and_no_slice_overruns_by_more_than_a_step, 20)
{
    reset();
    struct random random = {_i};
    unsigned added = 0;
    unsigned ended = 0;
    while (added < STEPS || pacer_has_waiting(&pacer)) {
        for (unsigned burst = random_below(&random, 30); burst > 0 && added < STEPS; burst--)
            pacer_add(&pacer, &steps[added++], PACER_OUTBOUND - random_below(&random, 5),
                      random_below(&random, 2));
        struct list *cancelled = &steps[random_below(&random, STEPS)];
        ended += list_is_linked(cancelled);
        list_remove(cancelled);

        now += random_below(&random, 20 * MILLISECOND);
        nanos cost = 1 + random_below(&random, 6 * MILLISECOND);
        bool had_waiting = pacer_has_waiting(&pacer);
        unsigned count = run_slice(cost);
        HOLDS((count > 0) == had_waiting);
        HOLDS(count * cost < PACER_MAX_SLICE + cost);
        ended += count;
    }
    ck_assert_uint_eq(ended, STEPS);
}
