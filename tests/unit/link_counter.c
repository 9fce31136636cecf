#include <stdio.h>

#include "base/random.h"
#include "config/counter_code.h"
#include "shortlink/import_export.h"
#include "unit.h"

static struct link_contents table;
static const struct link_rules by_counter = {LINK_CODES_COUNTER, .sequence = {.modulus = 1}};

static void commit(struct link_batch *batch)
{
    HOLDS(link_contents_reserve(&table, &batch->staged));
    link_contents_merge(&table, &batch->staged);
}

static bool import(const char *csv, struct link_rules rules, struct text *errors)
{
    struct link_batch batch;
    link_batch_init(&batch, &table, rules);
    bool ok = links_read_csv(slice_of(csv), &batch, errors);
    if (ok)
        commit(&batch);
    link_batch_free(&batch);
    return ok;
}

/* Returns the link's code, which is empty if the link was refused. */
static struct generated_code add(const char *code, const char *url, struct link_rules rules)
{
    struct link_batch batch;
    struct text errors = {0};
    struct generated_code result = {0};
    link_batch_init(&batch, &table, rules);
    const struct short_link *link =
        link_batch_add(&batch, slice_of(code), slice_of(url), 0, &errors);
    if (link) {
        memcpy(result.string, link->bytes, link->code_length);
        commit(&batch);
    }
    link_batch_free(&batch);
    text_free(&errors);
    return result;
}

static const struct {
    struct counter_sequence sequence;
    const char *codes;
} sequences[] = {
    {{0, 1, 0}, "0 1 2 3 "},
    {{8, 1, 0}, "8 9 A B "},
    {{34, 1, 0}, "Y Z a b "},
    {{60, 1, 0}, "y z 10 11 "},
    {{62 * 62 - 1, 1, 0}, "zz 100 101 102 "},
    {{0, 4, 1}, "1 5 9 D "},
    {{6, 4, 1}, "9 D H L "},
    {{0, 1000, 999}, "G7 WF mN 12V "},
    {{56800235582, 1, 0}, "zzzzzy zzzzzz "},
};

TEST_EACH(a_counter_gives_its_residue_in_base_62, sequences)
{
    struct link_counter counter = {0};
    struct generated_code code;
    struct text codes = {0};
    for (int i = 0; i < 4 && counter_take(&counter, sequences[_i].sequence, &code); i++) {
        uint64_t number;
        ck_assert(counter_code_parse(slice_of(code.string), &number));
        ck_assert(number + 1 == counter.next && number < counter.reserved);
        text_printf(&codes, "%s ", code.string);
    }
    ck_assert_str_eq(text_string(&codes), sequences[_i].codes);
    text_free(&codes);
}

TEST(one_reservation_lasts_for_a_batch_of_codes_whatever_the_modulus)
{
    struct link_counter counter = {0};
    struct generated_code code;
    for (unsigned i = 0; i < 3 * COUNTER_BATCH; i++) {
        HOLDS(counter_take(&counter, (struct counter_sequence){0, 7, 3}, &code));
        HOLDS(counter.reserved == 3 + (i / COUNTER_BATCH + 1) * COUNTER_BATCH * 7);
    }
}

static const char *const other_codes[] = {"", "00", "07", "a-b", "a/b", "é", "fEM11SI"};

TEST_EACH(a_counter_gives_no_other_kind_of_code, other_codes)
{
    ck_assert(!is_counter_code(slice_of(other_codes[_i])));
}

static const char *const sheets[][2] = {
    {"http://a\nhttp://b\nhttp://a", "/0,http://a,0\n/1,http://b,0\n"},
    {",http://a/é\n,http://a/%C3%A9", "/0,http://a/%C3%A9,0\n"},
    /* A later row names the next number, or a code for the same URL. */
    {",http://a\n0,http://b", "/0,http://b,0\n/1,http://a,0\n"},
    {",http://a\n10,http://a\nz,http://a", "/10,http://a,0\nz,http://a,0\n"},
    {",http://a\nold/page,http://a", "/0,http://a,0\nold/page,http://a,0\n"},
    /* Removed codes, wherever a spreadsheet has sorted them. */
    {",http://a\n# removed: 0", "/1,http://a,0\n# removed: 0\n"},
    {"# removed: 0;;\r\ncode;url;hits\r\n\"# removed: 1\";;\r\n;http://a;3",
     "/2,http://a,3\n# removed: 0\n# removed: 1\n"},
    {"# removed: the old pages\n,http://a", "/0,http://a,0\n"},
    /* Codes that a spreadsheet would change, and some that it would not. */
    {"1e5,http://a\nMar1,http://a\nTRUE,http://a\nA1,http://a\nMar1x,http://a\ndocs,http://a",
     "/1e5,http://a,0\nA1,http://a,0\n/Mar1,http://a,0\nMar1x,http://a,0\n/TRUE,http://a,0\n"
     "docs,http://a,0\n"},
};

TEST_EACH(a_sheet_gets_codes_from_the_counter_and_its_export_reads_back, sheets)
{
    struct text out = {0};
    struct text errors = {0};
    text_add_string(&out, sheets[_i][0]);
    link_contents_init(&table);
    for (int round = 0; round < 2; round++) {
        ck_assert_msg(import(text_string(&out), by_counter, &errors), "%s", text_string(&errors));
        text_clear(&out);
        links_write_csv(&table, LINK_CODES_COUNTER, &out);
        ck_assert_str_eq(text_string(&out) + strlen("code,url,hits\n"), sheets[_i][1]);
        link_contents_clear(&table);
    }
    text_free(&out);
}

TEST(a_refused_import_has_its_errors_in_order_and_takes_no_number)
{
    struct text errors = {0};
    link_contents_init(&table);
    ck_assert(!import(",http://a\n,ftp://b\nc?,http://c", by_counter, &errors));
    ck_assert(slice_starts_with(text_slice(&errors), "line 2: the URL"));
    ck_assert(strstr(text_string(&errors), "\nline 3: the code"));
    struct generated_code code = add("", "http://d", by_counter);
    ck_assert_str_eq(code.string, "0");
    text_free(&errors);
    link_contents_clear(&table);
}

TEST(a_url_whose_code_is_moved_in_the_same_import_gets_a_new_one)
{
    struct text out = {0};
    struct link_rules replacing = by_counter;
    replacing.may_replace = true;
    link_contents_init(&table);
    ck_assert(import("http://a", by_counter, &out));
    ck_assert(import(",http://a\n0,http://b\n,http://b", replacing, &out));
    links_write_csv(&table, LINK_CODES_COUNTER, &out);
    ck_assert_str_eq(text_string(&out), "code,url,hits\n/0,http://b,0\n/1,http://a,0\n");
    text_free(&out);
    link_contents_clear(&table);
}

#define URLS 12
#define STEPS 600

/* What the people who were shown codes may rely on. */
struct model {
    struct generated_code given[URLS]; /* empty if the URL has none */
    struct link_index shown;
};

static void forget_code(struct model *model, const char *code)
{
    for (size_t i = 0; i < URLS; i++) {
        if (strcmp(model->given[i].string, code) == 0)
            model->given[i] = (struct generated_code){0};
    }
}

static void note_shown(struct model *model, struct slice code)
{
    if (!link_index_find(&model->shown, code))
        HOLDS(link_index_add(&model->shown, short_link_create(code, slice_of(""), 0)));
}

static bool leads_to(const char *code, const char *url)
{
    const struct short_link *link = link_index_find(&table.links, slice_of(code));
    return link && slice_is(short_link_url(link), url);
}

static size_t count_counter_codes(const char *url)
{
    size_t count = 0;
    struct link_cursor cursor = {0};
    for (const struct short_link *link; (link = link_index_next(&table.links, &cursor));)
        count += slice_is(short_link_url(link), url) && is_counter_code(short_link_code(link));
    return count;
}

static void check_generated(struct model *model, size_t which, const char *url,
                            struct link_rules rules)
{
    size_t links_before = table.links.count;
    size_t codes_before = count_counter_codes(url);
    struct generated_code code = add("", url, rules);
    HOLDS(leads_to(code.string, url));
    HOLDS(!model->given[which].string[0] || strcmp(model->given[which].string, code.string) == 0);
    if (table.links.count > links_before && rules.codes == LINK_CODES_COUNTER)
        HOLDS(codes_before == 0 && !link_index_find(&model->shown, slice_of(code.string)));
    model->given[which] = code;
    note_shown(model, slice_of(code.string));
}

static void remove_code(struct model *model, struct generated_code code)
{
    struct short_link *link = link_index_find(&table.links, slice_of(code.string));
    if (!link)
        return;
    if (is_counter_code(slice_of(code.string))) /* as in links_remove */
        HOLDS(link_contents_add_removed(&table, slice_of(code.string)));
    link_contents_remove(&table, link);
    forget_code(model, code.string);
}

TEST_TIMES(a_url_keeps_its_code_and_no_number_is_given_twice, 20)
{
    struct random random = {_i};
    struct model model = {0};
    link_index_init(&model.shown);
    link_contents_init(&table);
    for (int step = 0; step < STEPS; step++) {
        size_t which = random_below(&random, URLS);
        char url[32];
        snprintf(url, sizeof url, "http://a/%zu", which);
        unsigned modulus = 1 + random_below(&random, 3);
        struct link_rules rules = {random_below(&random, 8) ? LINK_CODES_COUNTER : LINK_CODES_HASH,
                                   {0, modulus, random_below(&random, modulus)},
                                   random_below(&random, 2)};
        struct generated_code near = {0}; /* a code just behind the counter, or just ahead */
        uint64_t number = MAX(table.counter.next, 8) - 8 + random_below(&random, 16);
        HOLDS(counter_take(&(struct link_counter){0}, (struct counter_sequence){number, 1, 0},
                           &near));
        unsigned action = random_below(&random, 6);
        if (action < 3) {
            check_generated(&model, which, url, rules);
        } else if (action < 5) {
            remove_code(&model, action == 3 ? near : model.given[which]);
        } else if (!leads_to(near.string, url) && add(near.string, url, rules).string[0]) {
            forget_code(&model, near.string);
            note_shown(&model, slice_of(near.string));
        }
    }
    ck_assert_uint_gt(table.removed.count, STEPS / 20);
    link_index_clear(&model.shown);
    link_contents_clear(&table);
}
