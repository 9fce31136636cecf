#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "base/random.h"
#include "base/registry.h"
#include "base/suggest.h"
#include "base/units.h"
#include "unit.h"

static const struct {
    const char *text;
    nanos value; /* -1 for one that is refused */
} durations[] = {
    {"250ms", 250 * MILLISECOND},
    {"1.5s", 1500 * MILLISECOND},
    {"1m30s", 90 * SECOND},
    {"0.1h", 6 * MINUTE},
    {"2d", 2 * DAY},
    {"0s", 0},
    {"5", -1},
    {"s", -1},
    {"", -1},
    {"-1s", -1},
    {"1m30", -1},
    {"1x", -1},
};

TEST_EACH(durations_are_read, durations)
{
    nanos value;
    bool is_read = duration_parse(slice_of(durations[_i].text), &value);
    ck_assert_int_eq(is_read ? value : -1, durations[_i].value);
}

TEST(a_formatted_duration_reads_back_exactly)
{
    struct random random = {1};
    for (int i = 0; i < 10000; i++) {
        nanos value = (nanos)(random_next(&random) % (400 * DAY) >> random_below(&random, 50));
        nanos read_back;
        HOLDS(duration_parse(slice_of(duration_format(value).string), &read_back));
        HOLDS(read_back == value);
    }
}

TEST(rates_are_read)
{
    struct rate rate;
    ck_assert(rate_parse(slice_of("600/m"), &rate) && rate.count == 600 && rate.period == MINUTE);
    ck_assert(rate_parse(slice_of("5/10s"), &rate) && rate.period == 10 * SECOND);
    ck_assert(!rate_parse(slice_of("5/10"), &rate));
    ck_assert(!rate_parse(slice_of("/s"), &rate));
}

TEST(numbers_stop_short_of_overflow)
{
    uint64_t number;
    ck_assert(slice_to_number(slice_of("9223372036854775807"), &number) && number == INT64_MAX);
    ck_assert(!slice_to_number(slice_of("9223372036854775808"), &number));
    ck_assert(!slice_to_number(slice_of("18446744073709551617"), &number));
    ck_assert(!slice_to_number(slice_of("+1"), &number));
}

TEST(outside_text_cannot_forge_a_line_or_steer_a_terminal)
{
    struct text out = {0};
    text_add_printable(&out, slice_of("é\n\x1b[0m\xff\xc2\x9b"));
    ck_assert_str_eq(text_string(&out), "é\\x0a\\x1b[0m\\xff\\xc2\\x9b");
    text_free(&out);
}

TEST(json_stays_well_formed_whatever_it_holds)
{
    struct text out = {0};
    struct json_writer json = {.out = &out};
    json_open(&json, NULL, '{');
    json_put_string(&json, "a\"", "\\\x01\xff");
    json_put_real(&json, "b", INFINITY);
    json_close(&json, '}');
    ck_assert_str_eq(text_string(&out), "{\"a\\\"\":\"\\\\\\u0001\\ufffd\",\"b\":null}");
    text_free(&out);
}

TEST(only_a_near_word_is_suggested)
{
    struct suggestion near = {.typed = "wieght"};
    struct suggestion far = {.typed = "colour"};
    static const char *const words[] = {"address", "weight", "backup"};
    for (size_t i = 0; i < LENGTH_OF(words); i++) {
        suggestion_offer(&near, words[i]);
        suggestion_offer(&far, words[i]);
    }
    ck_assert_str_eq(near.best, "weight");
    ck_assert_ptr_null(far.best);
}

TEST(a_table_agrees_with_a_plain_array)
{
    static char keys[500][8];
    static bool is_in[LENGTH_OF(keys)];
    struct table table = {0};
    struct random random = {2};
    for (int step = 0; step < 50000; step++) {
        unsigned at = random_below(&random, LENGTH_OF(keys));
        snprintf(keys[at], sizeof keys[at], "%u", at);
        HOLDS(table_get(&table, slice_of(keys[at])) == (is_in[at] ? keys[at] : NULL));
        is_in[at] = random_below(&random, 2);
        if (is_in[at])
            HOLDS(table_put(&table, slice_of(keys[at]), keys[at]));
        else
            table_remove(&table, slice_of(keys[at]));
    }
    table_free(&table);
}

TEST(a_record_lasts_until_it_is_released_and_swept)
{
    struct registry registry;
    registry_init(&registry, sizeof(struct record), NULL);
    struct record *record = registry_hold(&registry, "a", NULL, NULL);
    record_release(record);
    ck_assert_ptr_eq(registry_hold(&registry, "a", NULL, NULL), record);
    registry_sweep(&registry);
    ck_assert_uint_eq(registry.by_name.count, 1);
    record_release(record);
    registry_sweep(&registry);
    ck_assert_uint_eq(registry.by_name.count, 0);
    registry_free(&registry);
}

static const struct {
    const char *text;
    int64_t value; /* -1 for one that is refused */
} sizes[] = {
    {"512", 512},
    {"0B", 0},
    {"64KiB", 65536},
    {"1 kb", 1000},
    {"1.5GB", 1500000000},
    {"2TiB", 2LL << 40},
    {"9999999999TB", 1000000000000000000},
    {"1.5", -1},
    {"1K", -1},
    {"-1", -1},
    {"MB", -1},
    {"", -1},
};

TEST_EACH(sizes_are_read, sizes)
{
    uint64_t value;
    bool is_read = size_parse(slice_of(sizes[_i].text), &value);
    ck_assert_int_eq(is_read ? (int64_t)value : -1, sizes[_i].value);
}

static const struct {
    const char *text;
    struct fraction share; /* zeros for one that is refused */
} shares[] = {
    {"1/3", {1, 3}},      {"1 / 3", {1, 3}},    {"0%", {0, 100}},
    {"100%", {100, 100}}, {"2.5%", {25, 1000}}, {"0.0001%", {1, 1000000}},
    {"0.00001%", {0}},    {"101%", {0}},        {"4/3", {0}},
    {"0/0", {0}},         {"0.5/2", {0}},       {"1/1000001", {0}},
    {"0.5", {0}},
};

TEST_EACH(shares_are_read, shares)
{
    struct fraction share = {0};
    ck_assert(fraction_parse(slice_of(shares[_i].text), &share) == (shares[_i].share.whole > 0));
    ck_assert(share.part == shares[_i].share.part && share.whole == shares[_i].share.whole);
}
