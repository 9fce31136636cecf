#include <math.h>

#include "base/sample/roulette.h"
#include "base/sample/sampler.h"
#include "base/sample/shuffle.h"
#include "observe/recent.h"
#include "unit.h"

#define ROUNDS 60000

/* Asserts that the count is within five standard deviations of its expected value. */
#define ASSERT_CHANCE(count, rounds, chance)            \
    ck_assert_double_eq_tol(count, (rounds) * (chance), \
                            5 * sqrt((rounds) * (chance) * (1 - (chance))) + 0.5)

/* An order of 0 to 3 is counted under its digits in base four. */
static void assert_orders_are_even(const unsigned counts[256])
{
    for (unsigned order = 0; order < 256; order++) {
        unsigned digits = 0;
        for (int shift = 0; shift < 8; shift += 2)
            digits |= 1U << (order >> shift & 3);
        ASSERT_CHANCE(counts[order], ROUNDS, digits == 15 ? 1 / 24.0 : 0);
    }
}

TEST(a_shuffle_gives_every_order_equally_often)
{
    struct random random = {1};
    unsigned counts[256] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        unsigned items[] = {0, 1U << 30, 2U << 30, 3U << 30};
        shuffle(items, LENGTH_OF(items), sizeof *items, &random);
        counts[items[0] >> 24 | items[1] >> 26 | items[2] >> 28 | items[3] >> 30]++;
    }
    assert_orders_are_even(counts);
}

TEST(a_sparse_shuffle_gives_every_order_equally_often)
{
    struct random random = {1};
    unsigned counts[256] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct sparse_shuffle sparse;
        sparse_shuffle_start(&sparse, 4);
        unsigned order = 0;
        for (uint32_t value; sparse_shuffle_next(&sparse, &random, &value);)
            order = order << 2 | value;
        HOLDS(order < 256);
        counts[order]++;
    }
    assert_orders_are_even(counts);
}

TEST(a_sparse_shuffle_of_many_stops_at_its_limit_without_a_repeat)
{
    struct random random = {1};
    for (int round = 0; round < 1000; round++) {
        struct sparse_shuffle sparse;
        sparse_shuffle_start(&sparse, 30);
        uint64_t seen = 0;
        for (uint32_t value; sparse_shuffle_next(&sparse, &random, &value);)
            seen |= 1ULL << value;
        HOLDS(seen >> 30 == 0 && __builtin_popcountll(seen) == SPARSE_SHUFFLE_DRAWS);
    }
}

/* A set of 0 to 4 is counted under its bits. */
static void assert_pairs_are_even(const unsigned counts[32])
{
    for (unsigned set = 0; set < 32; set++)
        ASSERT_CHANCE(counts[set], ROUNDS, __builtin_popcount(set) == 2 ? 0.1 : 0);
}

TEST(selection_takes_exactly_its_share_and_any_set_equally_often)
{
    struct random random = {1};
    struct sampler sampler = {0};
    unsigned counts[32] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        unsigned set = 0;
        for (int i = 0; i < 5; i++)
            set |= sampler_accepts(&sampler, (struct fraction){2, 5}, &random) << i;
        counts[set]++;
    }
    assert_pairs_are_even(counts);
}

static void fill_reservoir(struct reservoir *reservoir, unsigned items[2], unsigned first,
                           unsigned count, struct random *random)
{
    *reservoir = (struct reservoir){.capacity = 2};
    for (unsigned item = first; item < first + count; item++) {
        size_t slot = reservoir_offer(reservoir, random);
        if (slot != NO_SLOT)
            items[slot] = item;
    }
}

TEST(a_reservoir_holds_any_set_equally_often)
{
    struct random random = {1};
    unsigned counts[32] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct reservoir reservoir;
        unsigned items[2] = {0};
        fill_reservoir(&reservoir, items, 0, 5, &random);
        counts[1U << items[0] | 1U << items[1]]++;
    }
    assert_pairs_are_even(counts);
}

TEST(uneven_reservoirs_are_drawn_from_as_if_they_were_one)
{
    struct random random = {1};
    unsigned counts[32] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct reservoir sources[3];
        unsigned items[3][2] = {0};
        fill_reservoir(&sources[0], items[0], 0, 1, &random);
        fill_reservoir(&sources[1], items[1], 1, 0, &random);
        fill_reservoir(&sources[2], items[2], 1, 4, &random);
        unsigned set = 0;
        for (int i = 0; i < 2; i++) {
            struct reservoir_draw draw;
            HOLDS(reservoirs_draw(sources, 3, &random, &draw));
            set |= 1U << items[draw.source][draw.slot];
            items[draw.source][draw.slot] = items[draw.source][sources[draw.source].held];
        }
        counts[set]++;
    }
    assert_pairs_are_even(counts);
}

TEST(a_roulette_pocket_wins_by_its_width)
{
    static const uint64_t edges[] = {0, 1, 1, 4, 10, 10};
    struct random random = {1};
    unsigned counts[LENGTH_OF(edges)] = {0};
    for (int round = 0; round < ROUNDS; round++)
        counts[roulette_spin(edges, LENGTH_OF(edges), &random)]++;
    for (size_t i = 0; i < LENGTH_OF(edges); i++)
        ASSERT_CHANCE(counts[i], ROUNDS, (edges[i] - (i > 0 ? edges[i - 1] : 0)) / 10.0);
}

static const double weights[][5] = {{2, 2, 2, 2, 2}, {1, 4, 0, 2, 3}};

TEST_EACH(the_top_scores_are_draws_by_weight_without_replacement, weights)
{
    const double *weight = weights[_i];
    struct random random = {1};
    unsigned counts[5][5] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct scored scores[3];
        struct top top = {scores, .capacity = 3};
        int items[3] = {0};
        for (int item = 0; item < 5; item++) {
            size_t slot =
                top_offer(&top, weighted_score(fraction_of(random_next(&random)), weight[item]));
            if (slot != NO_SLOT)
                items[slot] = item;
        }
        top_sort(&top);
        counts[items[scores[0].slot]][items[scores[1].slot]]++;
    }
    for (int a = 0; a < 5; a++) {
        for (int b = 0; b < 5; b++)
            ASSERT_CHANCE(counts[a][b], ROUNDS,
                          a == b ? 0 : weight[a] / 10 * weight[b] / (10 - weight[a]));
    }
}

TEST(the_quick_test_turns_away_most_items_and_none_that_would_be_kept)
{
    struct random random = {1};
    struct scored scores[20];
    struct top top = {scores, .capacity = LENGTH_OF(scores)};
    unsigned passed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double u = fraction_of(random_next(&random));
        double weight = 1 + random_below(&random, 1000);
        bool might = top_might_take(&top, u, weight);
        HOLDS(top_offer(&top, weighted_score(u, weight)) == NO_SLOT || might);
        passed += might;
    }
    ck_assert_uint_lt(passed, ROUNDS / 100);
}

/* `status` tells the streams apart. */
static void serve(struct recent *recent, uint16_t status, unsigned count, nanos duration, nanos now,
                  struct random *random)
{
    struct log_entry entry = {.numbers = {.status = status, .until_end = duration},
                              .target = SLICE("/a;session=secret?key=secret")};
    for (unsigned i = 0; i < count; i++) {
        struct recent_slots slots = recent_offer(recent, duration, now, random);
        entry.numbers.bytes_in = i;
        if (slots.uniform || slots.slow)
            recent_fill(slots, &entry);
    }
}

static const struct {
    unsigned worker;
    unsigned count;
    nanos duration;
    nanos age;
    double shares[2]; /* of the uniform sample, and of the slow one */
} streams[] = {
    {0, 1000, SECOND, 2 * MINUTE, {0, 0}},
    {1, 400, 10 * MILLISECOND, 30 * SECOND, {0.1, 0.4}},
    {1, 2800, MILLISECOND, 0, {0.7, 0.28}},
    {2, 800, 4 * MILLISECOND, 0, {0.2, 0.32}},
};

/* The uniform merge seeds itself, so the margin is over six standard deviations. */
TEST_TIMES(a_merge_weighs_each_worker_and_window_by_its_recent_traffic, 2)
{
    static struct recent workers[3];
    static struct request_samples merged;
    struct random random = {1};
    double shares[LENGTH_OF(streams)] = {0};
    const int rounds = 250;
    for (int round = 0; round < rounds; round++) {
        memset(workers, 0, sizeof workers);
        for (size_t i = 0; i < LENGTH_OF(streams); i++)
            serve(&workers[streams[i].worker], i, streams[i].count, streams[i].duration,
                  HOUR - streams[i].age, &random);
        HOLDS(recent_merge(workers, LENGTH_OF(workers), _i, HOUR, &merged));
        HOLDS(merged.count == RECENT_SIZE && merged.out_of == 4000);
        ARRAY_EACH (each, merged)
            shares[each->numbers.status] += 1.0 / RECENT_SIZE / rounds;
    }
    for (size_t i = 0; i < LENGTH_OF(streams); i++)
        ck_assert_double_eq_tol(shares[i], streams[i].shares[_i], 0.035);
}

TEST_TIMES(a_merge_of_few_requests_has_each_once, 2)
{
    static struct recent workers[2];
    static struct request_samples merged;
    struct random random = {1};
    memset(workers, 0, sizeof workers);
    for (int i = 0; i < 2; i++)
        serve(&workers[i], i, 16, SECOND, HOUR, &random);
    ck_assert(recent_merge(workers, LENGTH_OF(workers), _i, HOUR, &merged));
    uint32_t seen = 0;
    ARRAY_EACH (each, merged)
        seen |= 1U << (each->numbers.status * 16 + each->numbers.bytes_in);
    ck_assert(merged.count == 32 && seen == UINT32_MAX);
}

TEST(a_sample_keeps_neither_query_nor_parameters)
{
    static struct recent recent;
    static struct request_samples merged;
    serve(&recent, 0, 1, SECOND, HOUR, &(struct random){1});
    ck_assert(recent_merge(&recent, 1, false, HOUR, &merged));
    ck_assert_str_eq(merged.items[0].path, "/a");
}
