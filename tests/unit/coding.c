/* The choice among content codings, and the entity tags of each. */
#include "http/coding.h"

#include "cache/key.h"
#include "cache_messages.h"
#include "http/etag.h"

static const struct codings all = {{CODING_ZSTD, CODING_BROTLI, CODING_GZIP}, 3};

static const char *const choices[][2] = {
    {"Accept: */*", "identity"},
    {"Accept-Encoding:", "identity"},
    {"Accept-Encoding: deflate, compress", "identity"},
    {"Accept-Encoding: gzip, deflate, br, zstd", "zstd"},
    {"Accept-Encoding: gzip, deflate, BR", "br"},
    {"Accept-Encoding: gzip\r\nAccept-Encoding: br", "br"},
    {"Accept-Encoding: gzip, br;q=0.999", "gzip"},
    {"Accept-Encoding: zstd;q=0.09, br ; Q=0.1", "br"},
    {"Accept-Encoding: zstd;q=0.50, gzip;q=0.5", "zstd"},
    {"Accept-Encoding: zstd;q=1.0, gzip;q=7", "zstd"},
    {"Accept-Encoding: zstd;q=high, br;q=-1, gzip;q=.2", "gzip"},
    {"Accept-Encoding: zstd;q=0, zstd", "identity"},
    {"Accept-Encoding: *", "zstd"},
    {"Accept-Encoding: *, zstd;q=0", "br"},
    {"Accept-Encoding: *;q=0.1, gzip;q=0.2", "gzip"},
    {"Accept-Encoding: *;q=0", "identity"},
    {"Accept-Encoding: identity, gzip", "gzip"},
    {"Accept-Encoding: identity, gzip;q=0.9", "identity"},
    {"Accept-Encoding: identity;q=0, gzip;q=0.001", "gzip"},
};

TEST_EACH(the_heaviest_coding_wins_and_the_offer_breaks_ties, choices)
{
    struct message message;
    ck_assert_str_eq(coding_name(http_choose_coding(request_with(&message, choices[_i][0]), &all)),
                     choices[_i][1]);
}

TEST(only_what_is_offered_is_chosen)
{
    struct message message;
    const struct http_head *request = request_with(&message, "Accept-Encoding: br, gzip;q=0.1");
    struct codings offered = all;
    codings_remove(&offered, CODING_BROTLI);
    ck_assert_int_eq(http_choose_coding(request, &offered), CODING_GZIP);
    codings_remove(&offered, CODING_GZIP);
    ck_assert_int_eq(http_choose_coding(request, &offered), CODING_IDENTITY);
}

TEST(each_coding_has_its_own_tag_and_all_are_restored)
{
    struct arena arena = {0};
    ASSERT_SLICE(etag_for_coding(slice_of("\"v\""), CODING_BROTLI, &arena), "W/\"v-ek-br\"");
    ASSERT_SLICE(etag_for_coding(slice_of("v"), CODING_ZSTD, &arena), "W/v-ek-zstd");
    const char *held = "W/\"a-ek-br\", \"b-ek-bro\", W/\"c-ek-ek-zstd\", \"d-ek-identity\", \"-ek-";
    ASSERT_SLICE(etag_restore_all(slice_of(held), &arena),
                 "\"a\", \"b-ek-bro\", \"c-ek\", \"d-ek-identity\", \"-ek-");
    ck_assert(etag_matches_weakly(slice_of("W/\"v-ek-br\""), slice_of("\"v\"")));
    arena_free(&arena);
}

#define HOLDS_TWO "If-None-Match: W/\"v-ek-br\", W/\"v-ek-gzip\"\r\nAccept-Encoding: "

static const char *const unmodified[][2] = {
    {HOLDS_TWO "br, gzip", "W/\"v-ek-br\""},
    {HOLDS_TWO "gzip", "W/\"v-ek-gzip\""},
    {HOLDS_TWO "zstd", "\"v\""},
};

TEST_EACH(a_304_never_names_a_coding_that_the_client_cannot_decode, unmodified)
{
    struct message message;
    ASSERT_SLICE(etag_for_304(request_with(&message, unmodified[_i][0]), slice_of("\"v\"")),
                 unmodified[_i][1]);
}

static const char *const variations[][2] = {
    {"Content-Encoding: br", "accept-encoding"},
    {"Content-Encoding: zstd\r\nVary: Cookie", "cookie,accept-encoding"},
    {"Content-Encoding: gzip\r\nVary: Accept-Encoding", "accept-encoding"},
    {"Vary: Cookie", "cookie"},
};

TEST_EACH(an_encoded_response_varies_by_coding_whatever_it_says, variations)
{
    struct message message;
    struct arena arena = {0};
    ASSERT_SLICE(vary_names(response_with(&message, 200, variations[_i][0]), &arena),
                 variations[_i][1]);
    arena_free(&arena);
}
