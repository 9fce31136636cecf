/* The pickers as the pool code drives them. */
#include "pools.h"
#include "upstream/pool/load.h"

#define NOW HOUR

static const struct {
    const char *settings;
    const char *weights;
    double tolerance;   /* allowed error in a backend's share */
    const char *shares; /* NULL if the expected shares equal the weights */
} pickers[] = {
    {"balance: round_robin", "1111", 0, NULL},
    {"balance: smooth_wrr", "1234", 0, NULL},
    {"balance: classic_wrr", "1234", 0, NULL},
    {"balance: random", "1111", 0.05, NULL},
    {"balance: weighted_random", "1234", 0.05, NULL},
    {"balance: least_load", "1234", 0.001, NULL},
    {"balance: p2c", "1234", 0.01, NULL},
    {"balance: first", "1111", 0, "4000"},
    {"balance: range, hash_key: 'query:id'", "1234", 0, NULL},
    {"balance: ketama", "2468", 0.15, NULL},
    {"balance: ketama, ring: libmemcached", "2468", 0.2, NULL},
    {"balance: ketama, ring: nginx", "2468", 0.15, NULL},
    {"balance: double_modulo", "1111", 0.05, NULL},
    {"balance: rendezvous", "1234", 0.05, NULL},
    {"balance: jump", "1111", 0.05, NULL},
};

TEST(every_picker_is_held_to_the_contract)
{
    for (const struct picker_kind *const *kind = picker_kinds; *kind; kind++) {
        bool is_listed = false;
        for (size_t i = 0; i < LENGTH_OF(pickers); i++) {
            struct slice settings = slice_from(slice_of(pickers[i].settings), strlen("balance: "));
            is_listed |= slice_is(slice_split(&settings, ','), (*kind)->name);
        }
        ck_assert_msg(is_listed, "%s is not in the table", (*kind)->name);
    }
}

/* Makes about half of the backends unusable, in various ways. Returns a bit for each usable one. */
static unsigned set_states(const struct pool *pool, struct random *random)
{
    unsigned usable = 0;
    for (size_t i = 0; i < pool->backends.count; i++) {
        unsigned lot = random_below(random, 6);
        endpoint_at(pool, i)->admin_state = lot == 0   ? ADMIN_STATE_DRAINING
                                            : lot == 1 ? ADMIN_STATE_DISABLED
                                                       : ADMIN_STATE_ENABLED;
        model_set_verdict(endpoint_at(pool, i), lot == 2 ? VERDICT_DOWN : VERDICT_UP);
        usable |= (lot > 2 && pool->backends.items[i].config->weight > 0) << i;
    }
    return usable;
}

TEST_EACH(tries_reach_each_usable_backend_once_and_no_other, pickers)
{
    struct model model;
    bool is_range = strstr(pickers[_i].settings, "range");
    const struct pool *pool =
        start_pool(&model, pickers[_i].settings, is_range ? "11111111" : "11101111");
    struct random random = {1};
    for (unsigned key = 0; key < 8 * KEYS_PER_WEIGHT; key += 16) {
        unsigned left = set_states(pool, &random) & (is_range ? 1U << key / KEYS_PER_WEIGHT : ~0U);
        struct selection selection;
        selection_init(&selection, NULL, NULL, key);
        for (struct lease lease; (lease = try_selection(&selection, pool, key, NOW)).endpoint;) {
            unsigned bit = 1U << index_of(&lease);
            HOLDS(left & bit);
            left &= ~bit;
            lease_release(&lease, NOW);
        }
        HOLDS(left == 0);
    }
    model_finish(&model);
}

TEST_EACH(shares_follow_weights, pickers)
{
    static struct lease leases[10 * KEYS_PER_WEIGHT];
    struct model model;
    const struct pool *pool = start_pool(&model, pickers[_i].settings, pickers[_i].weights);
    const char *shares = pickers[_i].shares ? pickers[_i].shares : pickers[_i].weights;
    double total = shares[0] + shares[1] + shares[2] + shares[3] - 4 * '0';
    unsigned count = LENGTH_OF(leases);
    for (unsigned key = 0; key < count; key++)
        leases[key] = lease_for(pool, key, NOW);
    for (size_t i = 0; i < 4; i++) {
        double expected = count * (shares[i] - '0') / total;
        ck_assert_double_eq_tol(endpoint_at(pool, i)->active, expected,
                                expected * pickers[_i].tolerance + 0.5);
    }
    release_all(leases, count);
    model_finish(&model);
}

TEST_EACH(reloads_change_no_pick, pickers)
{
    struct model models[2];
    struct lease leases[2][60];
    const struct pool *pools[2];
    for (int i = 0; i < 2; i++) {
        pools[i] = start_pool(&models[i], pickers[_i].settings, pickers[_i].weights);
        model_set_verdict(endpoint_at(pools[i], 0), VERDICT_DOWN);
    }
    for (unsigned turn = 0; turn < LENGTH_OF(leases[0]); turn++) {
        pools[1] = reload_pool(&models[1], pickers[_i].settings, pickers[_i].weights, NOW);
        for (int i = 0; i < 2; i++)
            leases[i][turn] = lease_for(pools[i], turn * 601, NOW);
        HOLDS(index_of(&leases[0][turn]) == index_of(&leases[1][turn]));
    }
    for (int i = 0; i < 2; i++) {
        release_all(leases[i], LENGTH_OF(leases[i]));
        model_finish(&models[i]);
    }
}

static const char *const orders[][3] = {
    {"balance: classic_wrr", "234", "cbcabcabc"}, {"balance: classic_wrr", "511", "aaaaabc"},
    {"balance: classic_wrr", "202", "acac"},      {"balance: least_load", "1111", "abcd"},
    {"balance: least_load", "2121", "ac"},
};

TEST_EACH(an_idle_pool_is_served_in_a_repeating_order, orders)
{
    struct model model;
    const struct pool *pool = start_pool(&model, orders[_i][0], orders[_i][1]);
    const char *order = orders[_i][2];
    for (unsigned turn = 0; turn < 3 * strlen(order); turn++)
        HOLDS('a' + place(pool, turn, NOW) == order[turn % strlen(order)]);
    model_finish(&model);
}

TEST(least_load_passes_over_a_slow_backend_until_it_is_forgotten)
{
    struct model model;
    const struct pool *pool = start_pool(&model, "balance: least_load", "111");
    for (int i = 0; i < 3; i++)
        load_record_latency(endpoint_at(pool, i), (i == 0 ? 100 : 10) * MILLISECOND, false, NOW);
    for (int turn = 0; turn < 6; turn++)
        ck_assert_int_eq(place(pool, 0, NOW), 1 + turn % 2);
    ck_assert_int_eq(place(pool, 0, NOW + MINUTE), 0);
    model_finish(&model);
}

static const char *const hashes[] = {"ketama", "jump", "rendezvous", "double_modulo"};

static const struct pool *start_hashed(struct model *model, const char *picker, const char *more,
                                       const char *weights)
{
    char settings[80];
    snprintf(settings, sizeof settings, "balance: %s%s", picker, more);
    return start_pool(model, settings, weights);
}

/* With four of six backends up, reusing the first hash would reach only half of them. */
TEST(double_modulo_spreads_the_keys_of_each_down_backend_by_a_second_hash)
{
    struct model models[2];
    const struct pool *whole = start_pool(&models[0], "balance: double_modulo", "111111");
    const struct pool *damaged = start_pool(&models[1], "balance: double_modulo", "111111");
    model_set_verdict(endpoint_at(damaged, 4), VERDICT_DOWN);
    model_set_verdict(endpoint_at(damaged, 5), VERDICT_DOWN);
    unsigned gained[6] = {0};
    for (unsigned key = 0; key < 48000; key++) {
        int home = place(whole, key, NOW);
        int found = place(damaged, key, NOW);
        HOLDS(found >= 0 && (home >= 4 ? found < 4 : found == home));
        gained[found] += home == 4;
    }
    for (int i = 0; i < 4; i++)
        ck_assert_double_eq_tol(gained[i], 2000, 200);
    model_finish(&models[0]);
    model_finish(&models[1]);
}

TEST_EACH(no_pick_takes_a_backend_past_its_bound, hashes)
{
    struct model model;
    const char *weights = _i % 2 == 0 ? "12345" : "33333";
    const struct pool *pool =
        start_hashed(&model, hashes[_i], ", bounded_load: 1.25", _i % 2 == 0 ? weights : "11111");
    struct lease leases[200] = {0};
    struct random random = {1};
    unsigned in_flight = 0;
    unsigned at_bound = 0;
    for (int turn = 0; turn < 5000; turn++) {
        struct lease *lease = &leases[random_below(&random, LENGTH_OF(leases))];
        in_flight += !lease->endpoint;
        lease_release(lease, NOW);
        *lease = lease_for(pool, turn % 2 ? turn : 7, NOW);
        int index = index_of(lease);
        HOLDS(index != PICK_NONE);
        unsigned bound = (5 * in_flight * (weights[index] - '0') + 59) / (4 * 15);
        HOLDS(lease->endpoint->active <= bound);
        at_bound += lease->endpoint->active == bound;
    }
    ck_assert_uint_gt(at_bound, 500);
    release_all(leases, LENGTH_OF(leases));
    model_finish(&model);
}

TEST_EACH(overflow_follows_the_keys_own_order_of_fallback, hashes)
{
    struct model model;
    const struct pool *pool = start_hashed(&model, hashes[_i], ", bounded_load: 1.25", "11111111");
    for (unsigned key = 0; key < 200; key++) {
        struct selection selection;
        struct lease leases[5];
        selection_init(&selection, NULL, NULL, 0);
        for (size_t i = 0; i < LENGTH_OF(leases); i++) {
            struct lease retry = try_selection(&selection, pool, key, NOW);
            int expected = index_of(&retry);
            lease_release(&retry, NOW);
            leases[i] = lease_for(pool, key, NOW);
            HOLDS(expected != PICK_NONE && index_of(&leases[i]) == expected);
        }
        release_all(leases, LENGTH_OF(leases));
    }
    model_finish(&model);
}

#define MILLION 1000000

static const char *const even_hashes[] = {"jump", "rendezvous"};

TEST_EACH(a_million_keys_are_within_two_percent_of_even, even_hashes)
{
    struct model model;
    const struct pool *pool = start_hashed(&model, even_hashes[_i], "", "1111111111");
    for (unsigned key = 0; key < MILLION; key++)
        place(pool, key, NOW);
    for (size_t i = 0; i < 10; i++)
        ck_assert_double_eq_tol(endpoint_at(pool, i)->picks / (MILLION / 10.0), 1, 0.02);
    model_finish(&model);
}

static const char *const stable_hashes[] = {"ketama", "rendezvous"};

TEST_EACH(removing_a_backend_moves_no_other_backends_key, stable_hashes)
{
    struct model models[2];
    const struct pool *before = start_hashed(&models[0], stable_hashes[_i], "", "1111111111");
    const struct pool *after = start_hashed(&models[1], stable_hashes[_i], "", "1111-11111");
    for (unsigned key = 0; key < MILLION; key++) {
        int home = place(before, key, NOW);
        HOLDS((place(after, key, NOW) != home) == (home == 4));
    }
    ck_assert_double_eq_tol(endpoint_at(before, 4)->picks, MILLION / 10.0, MILLION / 50.0);
    model_finish(&models[0]);
    model_finish(&models[1]);
}

static const char *const subset_weights[] = {"111111111111", "111122224444"};

TEST_EACH(shares_across_many_daemons_with_subsets_follow_weights, subset_weights)
{
    const char *weights = subset_weights[_i];
    double shares[12] = {0};
    double total = 0;
    const int daemons = 2000;
    const int picks = 60;
    for (int seed = 0; seed < daemons; seed++) {
        struct model model;
        HOLDS(model_start(&model, pool_config("subset: 4", weights), seed));
        for (int turn = 0; turn < picks; turn++) {
            int index = place(model_pool(&model, "only"), turn, NOW);
            HOLDS(index >= 0);
            shares[index] += 1.0 / daemons / picks;
        }
        model_finish(&model);
    }
    for (size_t i = 0; i < LENGTH_OF(shares); i++)
        total += weights[i] - '0';
    for (size_t i = 0; i < LENGTH_OF(shares); i++)
        ck_assert_double_eq_tol(shares[i] * total / (weights[i] - '0'), 1, 0.15);
}

static unsigned backends_in_use(const struct pool *pool)
{
    unsigned used = 0;
    for (unsigned turn = 0; turn < 400; turn++) {
        int index = place(pool, turn, NOW);
        HOLDS(index >= 0);
        used |= 1U << index;
    }
    return used;
}

TEST(a_subset_is_refilled_by_one_while_a_backend_is_down)
{
    struct model model;
    const struct pool *pool = start_pool(&model, "subset: 3", "111111111111");
    unsigned before = backends_in_use(pool);
    ck_assert_int_eq(__builtin_popcount(before), 3);
    struct endpoint *lost = endpoint_at(pool, __builtin_ctz(before));
    model_set_verdict(lost, VERDICT_DOWN);
    unsigned during = backends_in_use(pool);
    ck_assert_int_eq(__builtin_popcount(during), 3);
    ck_assert_uint_eq(during & before, before & (before - 1));
    model_set_verdict(lost, VERDICT_UP);
    ck_assert_uint_eq(backends_in_use(pool), before);
    model_finish(&model);
}
