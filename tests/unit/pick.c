#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "unit.h"
#include "upstream/pick/jump.h"
#include "upstream/pick/picker.h"

#define MOST_CANDIDATES 100

struct bench {
    struct pick_request request;
    struct picker *picker;
    struct random random;
    _Atomic uint64_t ticket;
    bool is_down[MOST_CANDIDATES];
    unsigned in_flight[MOST_CANDIDATES];
};

static bool is_usable(const struct pick_request *request, int index)
{
    return !((const struct bench *)request)->is_down[index];
}

static struct load_estimate standing(const struct pick_request *request, int index)
{
    return (struct load_estimate){((const struct bench *)request)->in_flight[index], 0, 1, 1};
}

static void set_up(struct bench *bench, const struct picker_kind *kind, const unsigned *weights,
                   size_t count)
{
    static char names[MOST_CANDIDATES][24];
    struct candidate items[MOST_CANDIDATES];
    for (size_t i = 0; i < count; i++) {
        snprintf(names[i], sizeof names[i], "b%zu", i);
        items[i] = (struct candidate){.name = names[i], .weight = weights ? weights[i] : 1};
    }
    *bench = (struct bench){
        .request = {.cursor = &bench->ticket,
                    .random = &bench->random,
                    .is_usable = is_usable,
                    .estimate_load = standing},
        .picker = picker_build(kind, (struct candidates){items, count}),
    };
}

static int pick(struct bench *bench, unsigned key)
{
    char text[16];
    bench->request.key = (struct slice){text, snprintf(text, sizeof text, "%u", key)};
    int index = picker_pick(bench->picker, &bench->request);
    bench->request.key = slice_of("");
    return index;
}

static FILE *open_vectors(const char *name)
{
    char path[128];
    snprintf(path, sizeof path, "tests/vectors/%s.tsv", name);
    FILE *file = fopen(path, "r");
    ck_assert_msg(file != NULL, "cannot open %s", path);
    return file;
}

TEST(jump_matches_the_published_function)
{
    FILE *file = open_vectors("jump");
    unsigned rows = 0;
    for (char line[128]; fgets(line, sizeof line, file);) {
        uint64_t key;
        int buckets;
        int bucket;
        if (sscanf(line, "%" SCNu64 "%d%d", &key, &buckets, &bucket) != 3)
            continue;
        ck_assert_int_eq(jump_hash(key, buckets), bucket);
        rows++;
    }
    ck_assert_uint_gt(rows, 100);
    fclose(file);
}

static const char *const ring_files[] = {
    "ketama-libmemcached-equal",
    "ketama-libmemcached-equal25",
    "ketama-libmemcached-port11211",
    "ketama-libmemcached-weighted",
    "ketama-nginx-equal",
    "ketama-nginx-weighted",
    "ketama-nginx-down",
};

TEST_EACH(a_foreign_ring_places_keys_as_its_program_does, ring_files)
{
    FILE *file = open_vectors(ring_files[_i]);
    char names[32][32];
    struct candidate items[32] = {0};
    size_t count = 0;
    ck_assert_int_eq(fscanf(file, "# backends:"), 0);
    for (;
         fgetc(file) == ' ' && fscanf(file, "%31[^=]=%u", names[count], &items[count].weight) == 2;
         count++)
        items[count].name = names[count];
    struct bench bench = {.request.is_usable = is_usable};
    struct picker *picker = picker_build(
        strstr(ring_files[_i], "nginx") ? &nginx_ring_picker : &libmemcached_ring_picker,
        (struct candidates){items, count});
    unsigned rows = 0;
    for (char line[1024]; fgets(line, sizeof line, file); rows++) {
        struct slice rest = {line, strcspn(line, "\n")};
        if (slice_starts_with(rest, "# down: ")) {
            for (size_t i = 0; i < count; i++)
                bench.is_down[i] = slice_is(slice_from(rest, strlen("# down: ")), names[i]);
            continue;
        }
        bench.request.key = slice_split(&rest, '\t');
        HOLDS(slice_is(rest, names[picker_pick(picker, &bench.request)]));
    }
    ck_assert_uint_gt(rows, 100);
    free(picker);
    fclose(file);
}

static const char *const swrr_files[] = {"swrr-5-1-1", "swrr-2-3-4", "swrr-4-3-2-1",
                                         "swrr-10-1-1-1-3"};

TEST_EACH(smooth_wrr_is_in_nginx_order, swrr_files)
{
    FILE *file = open_vectors(swrr_files[_i]);
    char names[8][32];
    unsigned weights[8];
    size_t count = 0;
    ck_assert_int_eq(fscanf(file, "# backends:"), 0);
    while (fgetc(file) == ' ' && fscanf(file, "%31[^=]=%u", names[count], &weights[count]) == 2)
        count++;
    struct bench bench;
    set_up(&bench, &smooth_wrr_picker, weights, count);
    for (char expected[32]; fscanf(file, "%*u %31s", expected) == 1;)
        ck_assert_str_eq(names[pick(&bench, 0)], expected);
    ck_assert_uint_ge(bench.ticket, 21);
    free(bench.picker);
    fclose(file);
}

TEST_TIMES(smooth_wrr_agrees_with_the_naive_algorithm, 10)
{
    struct random random = {_i};
    unsigned weights[30];
    int scores[LENGTH_OF(weights)] = {0};
    int total = 0;
    for (size_t i = 0; i < LENGTH_OF(weights); i++)
        total += weights[i] = 1 + random_below(&random, 2 + _i * 10);
    struct bench bench;
    set_up(&bench, &smooth_wrr_picker, weights, LENGTH_OF(weights));
    for (int turn = 0; turn < 2 * total; turn++) {
        int best = 0;
        for (size_t i = 0; i < LENGTH_OF(weights); i++) {
            scores[i] += weights[i];
            best = scores[i] > scores[best] ? (int)i : best;
        }
        scores[best] -= total;
        HOLDS(pick(&bench, 0) == best);
    }
    free(bench.picker);
}

TEST(no_picker_takes_an_unusable_candidate_or_misses_a_usable_one)
{
    struct random random = {3};
    for (const struct picker_kind *const *kind = picker_kinds; *kind; kind++) {
        for (int round = 0; round < 100 && !(*kind)->covers_key; round++) {
            unsigned weights[40];
            size_t count = random_below(&random, LENGTH_OF(weights));
            for (size_t i = 0; i < count; i++)
                weights[i] = random_below(&random, 3);
            struct bench bench;
            set_up(&bench, *kind, weights, count);
            bool has_any = false;
            for (size_t i = 0; i < count; i++) {
                bench.is_down[i] = random_below(&random, 99) < (unsigned)round;
                has_any |= !bench.is_down[i] && weights[i] > 0;
            }
            for (unsigned key = 0; key < 50; key++) {
                int index = pick(&bench, key);
                HOLDS(has_any ? index >= 0 && !bench.is_down[index] && weights[index] > 0
                              : index == PICK_NONE);
            }
            free(bench.picker);
        }
    }
}

static const struct picker_kind *const hashes[] = {&ketama_picker, &jump_picker,
                                                   &rendezvous_picker};

TEST_EACH(only_the_keys_of_a_down_candidate_move_and_they_spread, hashes)
{
    static const unsigned weights[] = {20, 20, 20, 20, 20};
    struct bench bench;
    set_up(&bench, hashes[_i], weights, LENGTH_OF(weights));
    unsigned gained[LENGTH_OF(weights)] = {0};
    for (unsigned key = 0; key < 50000; key++) {
        bench.is_down[2] = false;
        int before = pick(&bench, key);
        bench.is_down[2] = true;
        int after = pick(&bench, key);
        HOLDS((before != after) == (before == 2));
        gained[after] += before != after;
    }
    for (size_t i = 0; i < LENGTH_OF(weights); i++)
        ck_assert_double_eq_tol(gained[i], i == 2 ? 0 : 2500, 300);
    free(bench.picker);
}

TEST(p2c_compares_two_different_candidates)
{
    struct bench bench;
    set_up(&bench, &p2c_picker, NULL, 3);
    bench.in_flight[1] = 1;
    bench.in_flight[2] = 2;
    unsigned picks[3] = {0};
    for (int i = 0; i < 9000; i++)
        picks[pick(&bench, 0)]++;
    ck_assert_double_eq_tol(picks[0], 6000, 200);
    ck_assert_uint_eq(picks[2], 0);
    free(bench.picker);
}

static const struct {
    const struct picker_kind *kind;
    double share; /* of the heavier */
} sparse_draws[] = {{&random_picker, 0.5}, {&weighted_random_picker, 0.75}, {&p2c_picker, 1}};

TEST_EACH(chances_hold_when_nearly_all_candidates_are_down, sparse_draws)
{
    unsigned weights[MOST_CANDIDATES];
    for (size_t i = 0; i < MOST_CANDIDATES; i++)
        weights[i] = i == 70 ? 1 : 3;
    struct bench bench;
    set_up(&bench, sparse_draws[_i].kind, weights, MOST_CANDIDATES);
    for (size_t i = 0; i < MOST_CANDIDATES; i++)
        bench.is_down[i] = i != 10 && i != 70;
    unsigned heavier = 0;
    for (int i = 0; i < 10000; i++)
        heavier += pick(&bench, 0) == 10;
    ck_assert_double_eq_tol(heavier / 10000.0, sparse_draws[_i].share, 0.02);
    free(bench.picker);
}
