/* The disk tier's logic that needs no disk: the names of files, purge filters and the index. */
#include <stdio.h>
#include <stdlib.h>

#include "cache/cache.h"
#include "http/h2/block.h"
#include "messages.h"

static struct record owner;
static struct budget budget = {.owner = &owner};

static struct object *create(const char *url, const char *tags)
{
    struct text fields = {0};
    http_block_add(&fields, slice_of("Cache-Tag"), slice_of(tags));
    struct object_draft draft = {
        .status = 200, .texts = {[TEXT_KEY] = slice_of(url), [TEXT_FIELDS] = text_slice(&fields)}};
    struct object *object = object_create(&budget, &draft);
    text_free(&fields);
    return object;
}

/* A number of any length, and 0 now and then. */
static uint64_t any_number(struct random *random)
{
    return random_next(random) >> random_below(random, 64) >> random_below(random, 2);
}

static const char *last_part(const struct file_name *name)
{
    return strrchr(name->string, '/') + 1;
}

TEST(a_name_gives_back_its_summary)
{
    struct random random = {1};
    for (int i = 0; i < 5000; i++) {
        uint64_t filter[MAX_FILTER_WORDS];
        struct summary summary = {.key = any_number(&random),
                                  .number = any_number(&random) >> 1 | 1,
                                  .size = any_number(&random),
                                  .source = any_number(&random),
                                  .vary = any_number(&random),
                                  .variant = any_number(&random),
                                  .version = any_number(&random),
                                  .kind = random_below(&random, 3),
                                  .state = random_below(&random, 3),
                                  .filter_words = 1 << random_below(&random, 4)};
        for (size_t word = 0; word < summary.filter_words; word++)
            filter[word] = any_number(&random);
        struct file_name name = summary_name(&summary, filter);

        struct summary read;
        uint64_t read_filter[MAX_FILTER_WORDS];
        HOLDS(summary_parse(subfolder_of(summary.key), last_part(&name), &read, read_filter));
        HOLDS(memcmp(&read, &summary, offsetof(struct summary, filter_words) + 1) == 0);
        HOLDS(memcmp(read_filter, filter, summary.filter_words * sizeof *filter) == 0);
    }
}

TEST(the_longest_name_fits_in_a_file_system)
{
    struct summary summary;
    uint64_t filter[MAX_FILTER_WORDS];
    memset(&summary, 0xff, sizeof summary);
    memset(filter, 0xff, sizeof filter);
    summary.filter_words = MAX_FILTER_WORDS;
    struct file_name name = summary_name(&summary, filter);
    ck_assert_uint_lt(strlen(name.string), sizeof name.string);
}

/* These names are stored, so what they hold must not change without a new version. */
TEST(a_name_of_version_1_stays_as_it_is)
{
    struct object *object = create("http://example.com/a/b.png", "logo");
    struct summary summary = summary_of(object);
    uint64_t filter[MAX_FILTER_WORDS];
    summary.number = 26;
    summary.size = 4096;
    summary.filter_words = purge_filter_of(object, filter);
    struct file_name name = summary_name(&summary, filter);
    ck_assert_str_eq(name.string, "objects-1/a/a0c188c9ce95b9cf-1a-1000-0-0-0-0-0-0-"
                                  "c00009104010200-84120000100040c.object");
    object_release(object);
}

static const struct {
    const char *why;
    const char *name;
} foreign_names[] = {
    {"no filter", "1-1-0-0-0-0-0-0-0.object"},
    {"a filter of three words", "1-1-0-0-0-0-0-0-0-0-0-0.object"},
    {"a filter that is too long", "1-1-0-0-0-0-0-0-0-0-0-0-0-0-0-0-0-0.object"},
    {"number 0", "1-0-0-0-0-0-0-0-0-0.object"},
    {"a leading zero", "01-1-0-0-0-0-0-0-0-0.object"},
    {"upper case", "A-1-0-0-0-0-0-0-0-0.object"},
    {"a size beyond 32 bits", "1-1-100000000-0-0-0-0-0-0-0.object"},
    {"an unknown kind", "1-1-0-0-0-0-0-3-0-0.object"},
    {"an unknown state", "1-1-0-0-0-0-0-0-3-0.object"},
    {"another subfolder's key", "f000000000000000-1-0-0-0-0-0-0-0-0.object"},
    {"a copy", "1-1-0-0-0-0-0-0-0-0.object.bak"},
    {"the folder itself", "."},
};

TEST_EACH(a_foreign_name_is_not_read, foreign_names)
{
    struct summary summary;
    uint64_t filter[MAX_FILTER_WORDS];
    ck_assert(summary_parse(0, "1-1-0-0-0-0-0-0-0-0.object", &summary, filter));
    ck_assert_msg(!summary_parse(0, foreign_names[_i].name, &summary, filter), "%s",
                  foreign_names[_i].why);
}

static bool may_match(const struct object *object, struct selector selector)
{
    uint64_t filter[MAX_FILTER_WORDS];
    size_t words = purge_filter_of(object, filter);
    return purge_filter_has(filter, words, purge_filter_item(&selector));
}

TEST(a_purge_filter_has_every_prefix_and_tag_of_its_object)
{
    struct random random = {2};
    for (int i = 0; i < 300; i++) {
        struct text url = {0};
        struct text tags = {0};
        text_add_string(&url, "https://example.com/");
        for (unsigned length = random_below(&random, 50); length > 0; length--)
            text_add_repeated(&url, "ab//?="[random_below(&random, 6)], 1);
        unsigned tag_count = random_below(&random, MAX_TAGS + 1) >> random_below(&random, 8);
        for (unsigned tag = 0; tag < tag_count; tag++)
            text_printf(&tags, "t%d-%u ", i, tag);
        struct object *object = create(text_string(&url), text_string(&tags));

        for (size_t length = 0; length <= url.length; length++)
            HOLDS(may_match(object, (struct selector){SELECT_PREFIX, {url.data, length}}));
        for (struct slice rest = text_slice(&tags); rest.length > 0;)
            HOLDS(may_match(object, (struct selector){SELECT_TAG, slice_split(&rest, ' ')}));
        object_release(object);
        text_free(&url);
        text_free(&tags);
    }
}

TEST(a_purge_filter_seldom_has_another_objects_folder_or_tag)
{
    enum {
        COUNT = 20000
    };
    size_t wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        char url[64];
        char tags[64];
        snprintf(url, sizeof url, "https://example.com/shop/%d/photo.jpg", i);
        snprintf(tags, sizeof tags, "product-%d photos", i);
        struct object *object = create(url, tags);
        wrong += may_match(object, (struct selector){SELECT_TAG, SLICE("offer")});
        wrong +=
            may_match(object, (struct selector){SELECT_PREFIX, SLICE("https://example.com/b/")});
        object_release(object);
    }
    ck_assert_uint_lt(wrong, 2 * COUNT / 1000);
}

static struct disk_index files = {.secret = 0x9e3779b97f4a7c15};

static struct disk_entry *add(struct summary summary)
{
    static const uint64_t filter[MAX_FILTER_WORDS];
    struct disk_entry *entry = disk_entry_create(&summary, filter);
    disk_index_add(&files, entry);
    return entry;
}

static void delete_removed(void)
{
    for (struct disk_entry *entry; (entry = files.removed);) {
        files.removed = entry->next_removed;
        disk_index_delete(&files, entry);
    }
}

TEST(the_index_takes_under_200_bytes_for_an_object_with_the_longest_filter)
{
    struct random random = {3};
    for (size_t count = 1; count <= 40000; count++) {
        add((struct summary){random_next(&random), count, .filter_words = MAX_FILTER_WORDS});
        HOLDS(count < 1000 || files.bytes < 200 * count);
    }
    disk_index_clear(&files);
    ck_assert_uint_eq(files.bytes + files.count, 0);
}

static const struct {
    const char *why;
    struct summary second;
    bool keeps_first, keeps_second;
} pairs[] = {
    {"a newer file of the variant", {7, 11, .source = 1, .vary = 1, .variant = 1}, false, true},
    {"an older file of the variant", {7, 9, .source = 1, .vary = 1, .variant = 1}, true, false},
    {"other Vary names", {7, 11, .source = 1, .vary = 3, .variant = 5}, false, true},
    {"another variant", {7, 11, .source = 1, .vary = 1, .variant = 3}, true, true},
    {"another source", {7, 11, .source = 2, .vary = 3, .variant = 1}, true, true},
    {"another key", {8, 11, .source = 1, .vary = 1, .variant = 1}, true, true},
};

TEST_EACH(of_two_rivals_the_newer_stays, pairs)
{
    struct disk_entry *first = add((struct summary){7, 10, .source = 1, .vary = 1, .variant = 1});
    struct disk_entry *second = add(pairs[_i].second);
    ck_assert_msg(first->is_removed != pairs[_i].keeps_first &&
                      second->is_removed != pairs[_i].keeps_second,
                  "%s", pairs[_i].why);
    disk_index_clear(&files);
}

TEST(a_key_keeps_its_newest_variants)
{
    for (uint32_t i = 1; i <= 2 * MAX_VARIANTS; i++)
        add((struct summary){7, i, .vary = 1, .variant = i});
    for (uint32_t i = 1; i <= 2 * MAX_VARIANTS; i++)
        ck_assert_int_eq(disk_index_find(&files, 7, i) != NULL, i > MAX_VARIANTS);
    disk_index_clear(&files);
}

static void count_entry(struct disk_entry *entry UNUSED, void *count)
{
    ++*(size_t *)count;
}

TEST(the_index_agrees_with_a_model_as_it_grows_and_shrinks)
{
    enum {
        KEYS = 5000,
        STEPS = 60000
    };
    static uint64_t numbers[KEYS];
    struct random random = {4};
    size_t count = 0;
    for (uint64_t step = 1; step <= STEPS; step++) {
        uint32_t which = random_below(&random, KEYS);
        uint64_t key = hash_pair(which, 0);
        count -= numbers[which] != 0;
        if (random_below(&random, 20) < (step < STEPS / 2 ? 18U : 1U)) {
            add((struct summary){key, numbers[which] = step, .filter_words = 1});
            count++;
        } else {
            HOLDS(disk_index_remove_key(&files, key) == (numbers[which] != 0));
            numbers[which] = 0;
        }
        if (random_below(&random, 50) == 0)
            delete_removed();

        which = random_below(&random, KEYS);
        const struct disk_entry *entry = disk_index_first(&files, hash_pair(which, 0));
        HOLDS(entry ? entry->summary.number == numbers[which] && !disk_index_next(entry)
                    : numbers[which] == 0);
        HOLDS(files.count == count);
    }
    size_t visited = 0;
    disk_index_each(&files, count_entry, &visited);
    ck_assert_uint_eq(visited, count);
    delete_removed();
    ck_assert_uint_lt(files.bytes, 200 * count);
    disk_index_clear(&files);
}
