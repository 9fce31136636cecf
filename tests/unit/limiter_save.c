#include "limit/limiter_save.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "unit.h"

#define KEYS 5000

/* A second limiter that is given what the first one saves, as a restart would give it. */
struct copy {
    struct limiter *limiter;
    size_t changes;
    size_t uses;
};

static struct limiter *create(const struct meter_kind *kind, size_t max_keys)
{
    struct limiter *limiter = limiter_create();
    HOLDS(limiter);
    limiter_configure(
        limiter, &(struct limiter_settings){kind, {{1, HOUR}, 1, 10}, .max_keys = max_keys}, 0);
    return limiter;
}

static uint64_t key(uint64_t number)
{
    return hash_pair(number, 0);
}

static bool passes(struct limiter *limiter, uint64_t number, nanos now)
{
    struct limit_request request = {.fingerprint = key(number), .key = slice_of("k")};
    return limiter_try(limiter, &request, now).outcome == LIMITER_ALLOWED;
}

static void copy_change(uint64_t fingerprint, void *context)
{
    struct copy *copy = context;
    copy->changes++;
    limiter_restore_account(copy->limiter, fingerprint);
}

static void copy_use(uint64_t fingerprint, double amount, nanos at, void *context)
{
    struct copy *copy = context;
    copy->uses++;
    limiter_charge(copy->limiter, fingerprint, amount, at);
}

#define INTO(copy) (&(struct account_visitor){copy_change, copy_use, copy})

TEST_TIMES(only_the_accounts_that_changed_are_saved_again, METER_KIND_COUNT)
{
    struct limiter *limiter = create(meter_kinds[_i], 2 * KEYS);
    struct copy copy = {.limiter = create(meter_kinds[_i], 2 * KEYS)};
    for (uint64_t i = 0; i < KEYS; i++)
        HOLDS(passes(limiter, i, SECOND));
    HOLDS(!limiter_tracks_changes(limiter));
    limiter_save_all(limiter, SECOND, INTO(&copy));
    ck_assert_uint_eq(copy.uses, KEYS);

    HOLDS(!passes(limiter, 0, SECOND) && passes(limiter, KEYS, SECOND));
    limiter_charge(limiter, key(KEYS + 1), 1, SECOND);
    limiter_refund(limiter, key(1), SECOND);
    limiter_reset(limiter, key(2), SECOND);
    HOLDS(limiter_tracks_changes(limiter));
    for (int round = 0; round < 2; round++) {
        limiter_save_changes(limiter, SECOND, INTO(&copy));
        ck_assert_uint_eq(copy.changes, 4);
    }
    for (uint64_t i = 0; i <= KEYS + 1; i++)
        HOLDS(passes(copy.limiter, i, SECOND) == (i == 1 || i == 2));
    limiter_free(limiter);
    limiter_free(copy.limiter);
}

struct traffic {
    struct limiter *limiter;
    atomic_size_t keys;
};

static void *add_keys(void *argument)
{
    struct traffic *traffic = argument;
    for (; traffic->keys < 20 * KEYS; traffic->keys++)
        limiter_charge(traffic->limiter, key(traffic->keys), 1, SECOND);
    return NULL;
}

static void count_single_use(uint64_t fingerprint UNUSED, double amount, nanos at UNUSED,
                             void *count)
{
    *(size_t *)count += amount == 1;
}

TEST(saves_during_traffic_neither_miss_nor_repeat_a_use)
{
    struct traffic traffic = {.limiter = create(&fixed_window_meter, 20 * KEYS)};
    struct copy copy = {.limiter = create(&fixed_window_meter, 20 * KEYS)};
    pthread_t worker;
    HOLDS(pthread_create(&worker, NULL, add_keys, &traffic) == 0);
    while (traffic.keys < KEYS)
        sched_yield();
    limiter_save_all(traffic.limiter, SECOND, INTO(&copy));
    while (traffic.keys < 20 * KEYS)
        limiter_save_changes(traffic.limiter, SECOND, INTO(&copy));
    HOLDS(pthread_join(worker, NULL) == 0 && limiter_tracks_changes(traffic.limiter));
    limiter_save_changes(traffic.limiter, SECOND, INTO(&copy));
    size_t count = 0;
    limiter_each_use(copy.limiter, SECOND,
                     &(struct account_visitor){.on_use = count_single_use, .context = &count});
    ck_assert_uint_eq(count, 20 * KEYS);
    limiter_free(traffic.limiter);
    limiter_free(copy.limiter);
}

TEST(a_use_that_is_later_than_the_start_of_the_save_keeps_its_window)
{
    struct limiter *limiter = create(&fixed_window_meter, KEYS);
    struct copy copy = {.limiter = create(&fixed_window_meter, KEYS)};
    HOLDS(passes(limiter, 0, HOUR));
    limiter_save_all(limiter, HOUR - 1, INTO(&copy));
    HOLDS(!passes(copy.limiter, 0, HOUR));
    limiter_free(limiter);
    limiter_free(copy.limiter);
}

TEST(a_new_key_is_restored_although_expired_keys_fill_the_table)
{
    struct limiter *limiter = create(&fixed_window_meter, KEYS);
    for (uint64_t i = 0; i < KEYS; i++)
        limiter_charge(limiter, key(i), 1, SECOND);
    limiter_restore_account(limiter, key(KEYS));
    limiter_charge(limiter, key(KEYS), 1, HOUR);
    limiter_restore_finish(limiter, HOUR);
    ck_assert_uint_eq(limiter_key_count(limiter), 1);
    HOLDS(!passes(limiter, KEYS, HOUR));
    limiter_free(limiter);
}

TEST(tracking_ends_when_the_meter_changes_or_the_changes_outgrow_the_table)
{
    struct limiter *limiter = create(&fixed_window_meter, 10);
    struct copy copy = {.limiter = create(&fixed_window_meter, 10)};
    limiter_save_all(limiter, 0, INTO(&copy));
    for (uint64_t i = 0; i < KEYS; i++)
        HOLDS(passes(limiter, i, (nanos)i * HOUR));
    HOLDS(!limiter_tracks_changes(limiter));
    limiter_save_all(limiter, KEYS * HOUR, INTO(&copy));
    HOLDS(limiter_tracks_changes(limiter));
    limiter_configure(limiter, &(struct limiter_settings){.max_keys = 10}, KEYS * HOUR);
    HOLDS(!limiter_tracks_changes(limiter));
    limiter_free(limiter);
    limiter_free(copy.limiter);
}
