#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "limit/accounts.h"
#include "limit/limit.h"
#include "limit/limiter.h"
#include "unit.h"
#include "upstream/pool/retry_budget.h"

static struct limiter *limiter_with(struct limiter_settings settings)
{
    struct limiter *limiter = limiter_create();
    limiter_configure(limiter, &settings, 0);
    return limiter;
}

static struct limiter *limiter_for(struct rate rate, uint64_t burst, size_t most_keys)
{
    return limiter_with((struct limiter_settings){
        &token_bucket_meter, {rate, .burst = burst}, .max_keys = most_keys});
}

static uint64_t fingerprint_of(unsigned key)
{
    return hash_pair(key, 0);
}

static struct limiter_verdict take(struct limiter *limiter, unsigned key, nanos now)
{
    return limiter_try(
        limiter, &(struct limit_request){fingerprint_of(key), SLICE("key"), .since = now}, now);
}

TEST(a_full_table_forgets_only_refilled_buckets)
{
    struct limiter *limiter = limiter_for((struct rate){1, MINUTE}, 1, 100);
    unsigned admitted = 0;
    for (unsigned key = 0; key < 10000; key++)
        admitted += take(limiter, key, SECOND).wait == 0;
    ck_assert_uint_eq(admitted, 100 + 1);
    ck_assert_uint_eq(limiter_key_count(limiter), 100);
    for (unsigned key = 0; key < 100; key++)
        HOLDS(take(limiter, key, 2 * SECOND).wait == 59 * SECOND);
    for (unsigned key = 20000; key < 20050; key++)
        HOLDS(!take(limiter, key, HOUR).overflowed);
    limiter_free(limiter);
}

TEST(a_growing_table_loses_no_bucket)
{
    struct limiter *limiter = limiter_for((struct rate){1, HOUR}, 1, 1000000);
    for (int pass = 0; pass < 2; pass++) {
        for (unsigned key = 0; key < 50000; key++)
            HOLDS((take(limiter, key, SECOND).wait > 0) == pass);
    }
    limiter_free(limiter);
}

TEST(time_before_a_new_rate_is_credited_at_the_old_one)
{
    struct limiter *limiter = limiter_for((struct rate){1, HOUR}, 1, 10);
    take(limiter, 1, 0);
    struct limiter_settings settings = {
        &token_bucket_meter, {{1, SECOND}, .burst = 1}, .max_keys = 10};
    limiter_configure(limiter, &settings, 30 * MINUTE);
    ck_assert_int_eq(take(limiter, 1, 30 * MINUTE).wait, 500 * MILLISECOND);
    limiter_free(limiter);
}

static atomic_uint admitted_by_all;

static void *take_many(void *limiter)
{
    for (unsigned i = 0; i < 20000; i++)
        admitted_by_all += take(limiter, i % 100, SECOND).wait == 0;
    return NULL;
}

TEST(a_limiter_is_exact_across_threads)
{
    struct limiter *limiter = limiter_for((struct rate){1, HOUR}, 300, 1000);
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, take_many, limiter), 0);
    for (size_t i = 0; i < LENGTH_OF(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(admitted_by_all, 30000);
    limiter_free(limiter);
}

TEST(a_million_token_buckets_take_at_most_64_bytes_each)
{
#ifdef EVENKEEL_SANITIZED
    /* The rest is malloc's header, and up to two chains. */
    ck_assert_uint_le(sizeof(struct account), 64 - 3 * sizeof(void *));
#else
    const unsigned keys = 1000000;
    struct mallinfo2 before = mallinfo2();
    struct limiter *limiter = limiter_for((struct rate){1, HOUR}, 1, keys);
    for (unsigned key = 0; key < keys; key++)
        take(limiter, key, SECOND);
    struct mallinfo2 after = mallinfo2();
    ck_assert_uint_eq(limiter_key_count(limiter), keys);
    size_t bytes = after.uordblks + after.hblkhd - before.uordblks - before.hblkhd;
    ck_assert_uint_le(bytes, 64 * keys);
    limiter_free(limiter);
#endif
}

struct waiter {
    struct limit_request limit_request;
    unsigned wakes;
};

static void count_wake(struct limit_request *limit_request)
{
    CONTAINER_OF(limit_request, struct waiter, limit_request)->wakes++;
}

/* A request arrives at time 0. */
static struct limiter_verdict arrive(struct limiter *limiter, struct waiter *waiter, unsigned key,
                                     nanos deadline)
{
    *waiter = (struct waiter){.limit_request = {fingerprint_of(key), SLICE("key"),
                                                .deadline = deadline, .wake = count_wake}};
    return limiter_try(limiter, &waiter->limit_request, 0);
}

static enum limiter_outcome retry(struct limiter *limiter, struct waiter *waiter, nanos now)
{
    return limiter_try(limiter, &waiter->limit_request, now).outcome;
}

/* Returns a limiter of one request a second, whose allowance key 1 has just used. */
static struct limiter *spent_limiter(const struct meter_kind *kind, uint64_t burst,
                                     unsigned most_waiting)
{
    struct limiter *limiter = limiter_with((struct limiter_settings){
        kind, {{1, SECOND}, burst, 10}, 100, .max_waiting = most_waiting});
    ck_assert_int_eq(take(limiter, 1, 0).outcome, LIMITER_ALLOWED);
    return limiter;
}

/* Returns a limiter on which all three waiters are queued for key 1. */
static struct limiter *line_of(struct waiter waiters[3])
{
    struct limiter *limiter = spent_limiter(&token_bucket_meter, 1, 10);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(arrive(limiter, &waiters[i], 1, HOUR).outcome, LIMITER_QUEUED);
    return limiter;
}

TEST(a_line_is_served_in_order_of_arrival)
{
    struct waiter waiters[3];
    struct limiter *limiter = line_of(waiters);
    for (int turn = 0; turn < 3; turn++) {
        nanos now = (turn + 1) * SECOND;
        ck_assert_int_eq(take(limiter, 1, now).outcome, LIMITER_REFUSED);
        for (int i = 2; i >= turn; i--) {
            ck_assert_uint_eq(waiters[i].wakes, i == turn && turn > 0);
            ck_assert_int_eq(retry(limiter, &waiters[i], now),
                             i == turn ? LIMITER_ALLOWED : LIMITER_QUEUED);
        }
        limiter_leave(limiter, &waiters[turn].limit_request);
    }
    ck_assert_uint_eq(limiter_waiting(limiter), 0);
    limiter_free(limiter);
}

TEST(one_that_leaves_a_line_gives_up_its_place)
{
    struct waiter waiters[3];
    struct limiter *limiter = line_of(waiters);
    limiter_leave(limiter, &waiters[1].limit_request);
    ck_assert_uint_eq(waiters[2].wakes, 0);
    ck_assert_int_eq(take(limiter, 1, 0).wait, 3 * SECOND);
    limiter_leave(limiter, &waiters[0].limit_request);
    ck_assert_uint_eq(waiters[2].wakes, 1);
    ck_assert_int_eq(retry(limiter, &waiters[2], SECOND), LIMITER_ALLOWED);
    limiter_free(limiter);
}

TEST(a_line_holds_up_no_other_key)
{
    struct waiter waiters[3];
    struct limiter *limiter = line_of(waiters);
    for (unsigned key = 2; key < 100; key++)
        HOLDS(take(limiter, key, 0).outcome == LIMITER_ALLOWED);
    limiter_free(limiter);
}

TEST_TIMES(a_refund_or_a_reset_lets_the_first_in_line_pass, 2)
{
    struct waiter waiters[3];
    struct limiter *limiter = line_of(waiters);
    if (_i == 0)
        limiter_refund(limiter, fingerprint_of(1), 0);
    else
        ck_assert(limiter_reset(limiter, fingerprint_of(1), 0));
    ck_assert(waiters[0].wakes == 1 && waiters[1].wakes == 0);
    ck_assert_int_eq(retry(limiter, &waiters[0], 0), LIMITER_ALLOWED);
    limiter_free(limiter);
}

static const struct {
    const struct meter_kind *kind;
    uint64_t burst;
    nanos deadline;
    unsigned most_waiting;
    unsigned waiting;
} lines[] = {
    {&token_bucket_meter, 1, HOUR, 4, 4},           {&token_bucket_meter, 1, 3 * SECOND, 9, 3},
    {&token_bucket_meter, 1, 3 * SECOND - 1, 9, 2}, {&leaky_bucket_meter, 5, HOUR, 9, 5},
    {&fixed_window_meter, 1, 3 * SECOND, 9, 3},     {&sliding_window_meter, 1, 3 * SECOND, 9, 3},
    {&sliding_log_meter, 1, 3 * SECOND, 9, 3},
};

TEST_EACH(what_has_no_room_or_no_time_to_wait_is_refused_at_once, lines)
{
    struct limiter *limiter =
        spent_limiter(lines[_i].kind, lines[_i].burst, lines[_i].most_waiting);
    struct waiter waiters[8];
    for (size_t i = 0; i < LENGTH_OF(waiters); i++)
        ck_assert_int_eq(arrive(limiter, &waiters[i], 1, lines[_i].deadline).outcome,
                         i < lines[_i].waiting ? LIMITER_QUEUED : LIMITER_REFUSED);
    ck_assert_uint_eq(limiter_waiting(limiter), lines[_i].waiting);
    limiter_free(limiter);
}

TEST(a_release_hands_its_place_in_flight_to_the_first_in_line)
{
    struct limiter *limiter = limiter_with(
        (struct limiter_settings){.max_keys = 9, .max_in_flight = 2, .max_waiting = 9});
    struct waiter waiter;
    ck_assert(take(limiter, 1, 0).is_in_flight && take(limiter, 1, 0).is_in_flight);
    ck_assert_int_eq(arrive(limiter, &waiter, 1, HOUR).outcome, LIMITER_QUEUED);
    limiter_release(limiter, fingerprint_of(1), NULL);
    ck_assert_uint_eq(waiter.wakes, 1);
    ck_assert_int_eq(take(limiter, 1, 0).outcome, LIMITER_REFUSED);
    ck_assert_int_eq(retry(limiter, &waiter, 0), LIMITER_ALLOWED);
    limiter_leave(limiter, &waiter.limit_request);
    ck_assert_int_eq(take(limiter, 1, 0).outcome, LIMITER_REFUSED);
    limiter_free(limiter);
}

TEST(a_refusal_for_work_in_flight_uses_none_of_the_rate)
{
    struct limiter *limiter = limiter_with((struct limiter_settings){
        &token_bucket_meter, {{1, HOUR}, .burst = 2}, 9, .max_in_flight = 1});
    for (int i = 0; i < 5; i++)
        ck_assert_int_eq(take(limiter, 1, 0).outcome, i == 0 ? LIMITER_ALLOWED : LIMITER_REFUSED);
    limiter_release(limiter, fingerprint_of(1), NULL);
    ck_assert_int_eq(take(limiter, 1, 0).outcome, LIMITER_ALLOWED);
    limiter_free(limiter);
}

TEST(a_flood_of_keys_does_not_make_the_table_forget_work_in_flight)
{
    struct limiter *limiter =
        limiter_with((struct limiter_settings){.max_keys = 9, .max_in_flight = 1});
    take(limiter, 1, 0);
    for (unsigned key = 2; key < 2000; key++) {
        HOLDS(!take(limiter, key, HOUR).overflowed);
        limiter_release(limiter, fingerprint_of(key), NULL);
    }
    ck_assert_int_eq(take(limiter, 1, HOUR).outcome, LIMITER_REFUSED);
    limiter_free(limiter);
}

TEST_TIMES(a_change_of_algorithm_keeps_what_a_key_has_used, METER_KIND_COUNT *METER_KIND_COUNT)
{
    struct limiter_settings settings = {
        meter_kinds[_i / METER_KIND_COUNT], {{10, HOUR}, 10, 10}, .max_keys = 9};
    struct limiter *limiter = limiter_with(settings);
    limiter_charge(limiter, fingerprint_of(1), 6, SECOND);
    settings.kind = meter_kinds[_i % METER_KIND_COUNT];
    settings.params = (struct meter_params){{8, DAY}, 8, 4};
    limiter_configure(limiter, &settings, SECOND);
    unsigned admitted = 0;
    for (int i = 0; i < 10; i++)
        admitted += take(limiter, 1, SECOND).outcome == LIMITER_ALLOWED;
    ck_assert_uint_eq(admitted, settings.kind == &leaky_bucket_meter ? 0 : 2);
    limiter_free(limiter);
}

static const struct {
    const char *clients[2];
    bool are_one;
} neighbours[] = {
    {{"2001:db8:0:1::1", "2001:db8:0:1:ffff::2"}, true},
    {{"2001:db8:0:1::1", "2001:db8:0:2::1"}, false},
    {{"192.0.2.1", "192.0.2.2"}, false},
    {{"192.0.2.1", "::ffff:192.0.2.1"}, true},
};

TEST_EACH(ipv6_clients_are_counted_by_their_network, neighbours)
{
    struct address_key rooms[2];
    struct slice keys[2];
    for (int i = 0; i < 2; i++) {
        struct ip ip;
        ck_assert(ip_parse(slice_of(neighbours[_i].clients[i]), &ip));
        keys[i] = limit_key_for_address(&ip, &rooms[i]);
    }
    ck_assert(slice_equal(keys[0], keys[1]) == neighbours[_i].are_one);
}

static const struct {
    unsigned requests_per_second;
    struct rate floor;
    unsigned retries; /* in 1,000 seconds */
} outages[] = {
    {100, {0, SECOND}, 20000}, {0, {3, SECOND}, 3000}, {100, {3, SECOND}, 23000},
    {0, {6, MINUTE}, 100},     {0, {0, SECOND}, 0},
};

TEST_EACH(retries_are_held_to_a_share_of_requests_plus_the_floor, outages)
{
    struct retry_budget budget = {0};
    unsigned retries = 0;
    for (uint64_t tick = 0; tick < 100000; tick++)
        retries += retry_budget_spend(&budget, (struct fraction){1, 5}, outages[_i].floor,
                                      tick * outages[_i].requests_per_second / 100,
                                      DAY + (nanos)tick * 10 * MILLISECOND);
    ck_assert_double_eq_tol(retries, outages[_i].retries, 1 + outages[_i].retries * 0.1);
}

TEST(a_calm_day_saves_up_only_ten_seconds_of_retries)
{
    struct retry_budget budget = {0};
    unsigned retries = 0;
    while (retries < 1000 && retry_budget_spend(&budget, (struct fraction){1, 5},
                                                (struct rate){0, SECOND}, 100 * 86400, DAY))
        retries++;
    ck_assert_double_eq_tol(retries, 200, 2);
}
