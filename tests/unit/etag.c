/* Entity tags on their way through compression and back. */
#include "http/etag.h"
#include "unit.h"

static const char *const tags[][2] = {
    {"\"v\"", "W/\"v-ek-gzip\""},
    {"\"\"", "W/\"-ek-gzip\""},
    {"\"a, W/\"", "W/\"a, W/-ek-gzip\""},
    {"unquoted", "W/unquoted-ek-gzip"},
    {"W/\"v\"", "W/\"v\""},
};

TEST_EACH(a_tag_comes_back_from_compression_as_it_was, tags)
{
    struct arena arena = {0};
    struct slice tag = slice_of(tags[_i][0]);
    struct slice compressed = etag_for_coding(tag, CODING_GZIP, &arena);
    ASSERT_SLICE(compressed, tags[_i][1]);
    ASSERT_SLICE(etag_restore_all(compressed, &arena), tags[_i][0]);
    ck_assert(etag_matches_weakly(tag, compressed) && etag_matches_weakly(compressed, tag));
    ck_assert(!etag_matches_weakly(compressed, slice_of("\"other\"")));
    arena_free(&arena);
}

static const char *const values[][2] = {
    {"W/\"a\", W/\"b-ek-gzip\",W/\"c-ek-gzip\", \"d\"", "W/\"a\", \"b\",\"c\", \"d\""},
    {"W/a-ek-gzip, W/b-ek-gzip", "a, b"},
    {"\"a-ek-gzip\"", "\"a\""},
    {"(<urn:lock> [W/\"a-ek-gzip\"])", "(<urn:lock> [\"a\"])"},
    {"W/\"a-ek-gzip-2\"", "W/\"a-ek-gzip-2\""},
    {"W/\"a-gzip\"", "W/\"a-gzip\""},
    {"*", "*"},
    {"", ""},
};

TEST_EACH(only_tags_that_compression_made_are_restored, values)
{
    struct arena arena = {0};
    ASSERT_SLICE(etag_restore_all(slice_of(values[_i][0]), &arena), values[_i][1]);
    arena_free(&arena);
}
