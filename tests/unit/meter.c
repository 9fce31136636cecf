#include <stdlib.h>

#include "base/random.h"
#include "limit/meter/meter.h"
#include "limit/redis/redis_client.h"
#include "unit.h"

#define START (20000 * DAY)

struct subject {
    const struct meter_kind *kind;
    struct meter_params params;
    struct meter meter;
};

static nanos wait_of(struct subject *subject, uint64_t ahead, nanos now)
{
    return subject->kind->wait(&subject->meter, &subject->params, ahead, now);
}

static void charge(nanos at, double amount, void *context)
{
    struct subject *subject = context;
    HOLDS(subject->kind->charge(&subject->meter, &subject->params, amount, 0, at));
}

static unsigned offer(struct subject *subject, unsigned count, nanos now)
{
    unsigned admitted = 0;
    for (; admitted < count && wait_of(subject, 0, now) == 0; admitted++)
        charge(now, 1, subject);
    return admitted;
}

static void finish(struct subject *subject)
{
    if (subject->kind->has_heap)
        free(subject->meter.heap);
}

/* The naive model keeps every use, and finds a wait by trying each tick in turn. */

#define TICK (10 * MILLISECOND)
#define COUNT 5
#define BURST 3
#define CELLS 4
#define PERIOD 40 /* in ticks, like all of the model's times */

static const struct meter_params small = {{COUNT, PERIOD *TICK}, BURST, CELLS};

struct history {
    int uses[400];
    int count;
};

static bool naive_fits(const struct meter_kind *kind, const struct history *history, int now)
{
    int counted = 0;
    for (int i = history->count - 1; i >= 0; i--) {
        int at = history->uses[i];
        int burst = kind == &leaky_bucket_meter ? 1 : BURST;
        if (kind->has_burst && (history->count - i + 1 - burst) * PERIOD > (now - at) * COUNT)
            return false;
        if (kind == &fixed_window_meter)
            counted += at / PERIOD == now / PERIOD;
        if (kind == &sliding_window_meter)
            counted += now * CELLS / PERIOD - at * CELLS / PERIOD < CELLS;
        if (kind == &sliding_log_meter)
            counted += now - at < PERIOD;
    }
    return counted < COUNT;
}

static nanos naive_wait(const struct meter_kind *kind, struct history history, unsigned ahead,
                        int now)
{
    int then = now;
    for (unsigned i = 0; i <= ahead; i++) {
        while (!naive_fits(kind, &history, then))
            then++;
        history.uses[history.count++] = then;
    }
    return (then - now) * TICK;
}

/* Refunds one use, at most `reach` uses before the latest. */
static void refund_one(struct subject *subject, struct history *history, int reach,
                       struct random *random)
{
    int at = history->count - 1 - (int)random_below(random, MIN(reach + 1, history->count));
    subject->kind->refund(&subject->meter, &subject->params, START + history->uses[at] * TICK);
    memmove(&history->uses[at], &history->uses[at + 1], (--history->count - at) * sizeof(int));
}

static void carry_over(struct subject *subject, nanos now)
{
    struct subject heir = {subject->kind, .params = subject->params};
    subject->kind->each_use(&subject->meter, &subject->params, now, charge, &heir);
    finish(subject);
    *subject = heir;
}

struct traffic {
    unsigned most_ahead;
    bool has_refunds;
    bool has_carry_overs;
};

static void compare_with_model(const struct meter_kind *kind, struct traffic traffic)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct random random = {seed};
        struct subject subject = {kind, .params = small};
        struct history history = {0};
        for (int turn = 0, now = 0; turn < 300; turn++) {
            now += (int)random_below(&random, random_below(&random, 12) == 0 ? 2 * PERIOD : 6);
            if (traffic.has_carry_overs && random_below(&random, 4) == 0)
                carry_over(&subject, START + now * TICK);
            unsigned ahead = random_below(&random, traffic.most_ahead + 1);
            nanos wait = wait_of(&subject, ahead, START + now * TICK);
            nanos expected = naive_wait(kind, history, ahead, now);
            if (llabs(wait - expected) > (kind->has_burst && expected > 0))
                ck_abort_msg("%s waits %.9fs behind %u, and its model %.9fs", kind->name,
                             to_seconds(wait), ahead, to_seconds(expected));
            bool is_admitted = offer(&subject, 1, START + now * TICK);
            HOLDS(is_admitted == naive_fits(kind, &history, now));
            if (is_admitted)
                history.uses[history.count++] = now;
            /* A bucket keeps no history, so only a prompt refund is exact. */
            if (traffic.has_refunds && history.count > 0 && (is_admitted || !kind->has_burst) &&
                random_below(&random, 4) == 0)
                refund_one(&subject, &history, kind->has_burst ? 0 : 2 * COUNT, &random);
        }
        finish(&subject);
    }
}

TEST_TIMES(a_meter_admits_what_its_naive_model_does, METER_KIND_COUNT)
{
    compare_with_model(meter_kinds[_i], (struct traffic){0});
}

TEST_TIMES(a_wait_allows_for_all_who_are_ahead, METER_KIND_COUNT)
{
    compare_with_model(meter_kinds[_i], (struct traffic){.most_ahead = 3 * COUNT});
}

TEST_TIMES(a_refunded_use_is_as_if_it_had_never_been, METER_KIND_COUNT)
{
    compare_with_model(meter_kinds[_i], (struct traffic){.has_refunds = true});
}

TEST_TIMES(a_meter_that_is_carried_over_goes_on_as_it_would_have, METER_KIND_COUNT)
{
    compare_with_model(meter_kinds[_i], (struct traffic){.has_carry_overs = true});
}

static const struct meter_kind *const sliders[] = {&sliding_window_meter, &sliding_log_meter};

TEST_EACH(refunding_a_use_that_has_expired_frees_no_other, sliders)
{
    struct subject subject = {sliders[_i], .params = {{2, MINUTE}, 2, 10}};
    offer(&subject, 1, START);
    offer(&subject, 1, START + 30 * SECOND);
    ck_assert_int_eq(wait_of(&subject, 0, START + MINUTE), 0);
    subject.kind->refund(&subject.meter, &subject.params, START);
    ck_assert_uint_eq(offer(&subject, 2, START + MINUTE), 1);
    finish(&subject);
}

static const struct {
    const struct meter_kind *kind;
    unsigned admitted;
} window_edges[] = {
    {&fixed_window_meter, 200}, {&sliding_window_meter, 100}, {&sliding_log_meter, 100},
    {&token_bucket_meter, 100}, {&leaky_bucket_meter, 1},
};

TEST_EACH(only_a_fixed_window_admits_twice_its_count_across_an_edge, window_edges)
{
    struct subject subject = {window_edges[_i].kind, .params = {{100, MINUTE}, 100, 10}};
    unsigned admitted = offer(&subject, 100, START + MINUTE - MILLISECOND);
    admitted += offer(&subject, 100, START + MINUTE + MILLISECOND);
    ck_assert_uint_eq(admitted, window_edges[_i].admitted);
    finish(&subject);
}

static const struct {
    struct rate rate;
    unsigned periods;
} long_runs[] = {
    {{1, HOUR}, 10000},
    {{1000, DAY}, 100},
    {{7, 3 * SECOND}, 10000},
    {{1000000, SECOND}, 2},
};

/* The client retries exactly when it is told to. Each wait is rounded up to a nanosecond, and a
 * leaky bucket has no burst with which to make up for that. */
TEST_TIMES(a_meter_does_not_drift, METER_KIND_COUNT *LENGTH_OF(long_runs))
{
    struct rate rate = long_runs[_i / METER_KIND_COUNT].rate;
    unsigned periods = long_runs[_i / METER_KIND_COUNT].periods;
    struct subject subject = {meter_kinds[_i % METER_KIND_COUNT], .params = {rate, 2, 10}};
    uint64_t first = (subject.kind == &token_bucket_meter ? 2 : 1);
    nanos now = START;
    for (uint64_t left = first + rate.count * periods; left > 0; left--) {
        now += wait_of(&subject, 0, now);
        HOLDS(offer(&subject, 1, now) == 1);
    }
    nanos slack = subject.kind == &leaky_bucket_meter && rate.period % rate.count != 0
                      ? rate.count * periods
                      : 1;
    ck_assert_int_le(llabs(now - START - periods * rate.period), slack);
    finish(&subject);
}

TEST_TIMES(a_clock_that_seems_to_step_back_gives_nothing_away, METER_KIND_COUNT)
{
    struct subject subject = {meter_kinds[_i], .params = {{10, SECOND}, 10, 10}};
    charge(START, 9, &subject);
    charge(START - 500 * MILLISECOND, 1, &subject);
    ck_assert_uint_eq(offer(&subject, 1, START - SECOND) + offer(&subject, 1, START), 0);
    finish(&subject);
}

TEST(a_late_wake_up_is_made_good_to_those_behind)
{
    struct subject subject = {&leaky_bucket_meter, .params = {{100, SECOND}, .burst = 5}};
    offer(&subject, 1, START);
    nanos now = START + 13 * MILLISECOND;
    subject.kind->charge(&subject.meter, &subject.params, 1, 3 * MILLISECOND, now);
    ck_assert_double_eq_tol(wait_of(&subject, 0, now), 7 * MILLISECOND, 2);
}

TEST_TIMES(an_endless_line_does_not_overflow_the_wait, METER_KIND_COUNT)
{
    struct subject subject = {meter_kinds[_i], .params = {{1, 365 * DAY}, 1, 10}};
    ck_assert_int_eq(wait_of(&subject, 1000000, START), MAX_METER_WAIT);
    finish(&subject);
}

TEST_TIMES(redis_has_its_own_form_of_each_meter, METER_KIND_COUNT)
{
    ck_assert_msg(strstr(redis_script, meter_kinds[_i]->name),
                  "limit/redis/redis_script.c has no case for %s", meter_kinds[_i]->name);
}
