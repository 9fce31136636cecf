/* What may be stored, for how long, and under which key. */
#include "cache/key.h"
#include "cache/policy.h"
#include "cache_messages.h"

#define NOW (100 * SECOND)
#define WALL 784111777 /* Sun, 06 Nov 1994 08:49:37 GMT */
#define NOT_STORED (-1000000)
#define CONTROL "Cache-Control: "

static const struct route_cache strict = {.ttl = FOREVER, .stale_if_error = FOREVER};
static const struct route_cache with_ttl = {.ttl = 30 * SECOND, .stale_if_error = 50 * SECOND};
static const struct route_cache guessing = {
    .ttl = FOREVER, .stale_if_error = FOREVER, .heuristic = true};

static const struct {
    unsigned status;
    const char *fields;
    int64_t left;
    struct cache_request cache_request;
} answers[] = {
    {200, CONTROL "max-age=60, s-maxage=9", 9, {.rules = &strict}},
    {200, CONTROL "max-age=60\r\nAge: 15", 45, {.rules = &strict}},
    {200, CONTROL "max-age=60\r\nAge: 15", 40, {&strict, .sent_at = -5 * SECOND}},
    {200, CONTROL "max-age=60\r\nDate: Sun, 06 Nov 1994 08:49:16 GMT", 40, {.rules = &strict}},
    {200, CONTROL "max-age=60\r\nAge: 1\r\nAge: 99", 59, {.rules = &strict}},
    {200, CONTROL "no-cache\r\nETag: \"v\"", 0, {.rules = &with_ttl}},
    {200, CONTROL "no-cache\r\nCDN-" CONTROL "max-age=7", 7, {.rules = &strict}},
    {200, CONTROL "private\r\nCDN-" CONTROL "max-age=7", NOT_STORED, {.rules = &strict}},
    {200, "Expires: Sun, 06 Nov 1994 08:50:37 GMT", 60, {.rules = &with_ttl}},
    {200, "Expires: 0", NOT_STORED, {.rules = &guessing}},
    {200, CONTROL "max-age=60", NOT_STORED, {&strict, .has_credentials = true}},
    {200, CONTROL "max-age=60, public", 60, {&strict, .has_credentials = true}},
    {200, CONTROL "max-age=60\r\nSet-Cookie: a=b", NOT_STORED, {.rules = &strict}},
    {200, CONTROL "max-age=60\r\nVary: a, *", NOT_STORED, {.rules = &strict}},
    {206, CONTROL "max-age=60", NOT_STORED, {.rules = &strict}},
    {599, CONTROL "max-age=60", 60, {.rules = &strict}},
    {599, CONTROL "max-age=60, must-understand", NOT_STORED, {.rules = &strict}},
    {404, "A: b", 30, {.rules = &with_ttl}},
    {302, "A: b", NOT_STORED, {.rules = &with_ttl}},
    {200, "A: b", NOT_STORED, {&with_ttl, .has_cookie = true}},
    {200, "Last-Modified: Sun, 06 Nov 1994 07:49:37 GMT", NOT_STORED, {.rules = &strict}},
    {200, "Last-Modified: Sun, 06 Nov 1994 07:49:37 GMT", 360, {.rules = &guessing}},
};

TEST_EACH(an_answer_is_stored_for_as_long_as_it_may_be, answers)
{
    struct message message;
    struct freshness freshness;
    struct cache_request cache_request = answers[_i].cache_request;
    cache_request.sent_at += NOW;
    bool is_stored = policy_may_store(
        &cache_request, response_with(&message, answers[_i].status, answers[_i].fields), NOW, WALL,
        &freshness);
    ck_assert_int_eq(is_stored ? freshness_left(&freshness, NOW) : NOT_STORED, answers[_i].left);
}

static const struct {
    const char *response;
    const char *request;
    int age;
    enum usability usability;
    bool covers_error;
} uses[] = {
    {CONTROL "max-age=10", "A: b", 9, USE_AS_IS, true},
    {CONTROL "max-age=10", "A: b", 10, USE_ONCE_VALIDATED, true},
    {CONTROL "max-age=10", "A: b", 60, USE_ONCE_VALIDATED, false},
    {CONTROL "max-age=10", CONTROL "no-cache", 0, USE_ONCE_VALIDATED, true},
    {CONTROL "max-age=10", CONTROL "max-age=3", 4, USE_ONCE_VALIDATED, true},
    {CONTROL "max-age=10", CONTROL "min-fresh=7", 4, USE_ONCE_VALIDATED, true},
    {CONTROL "max-age=10", CONTROL "max-stale=5", 14, USE_AS_IS, true},
    {CONTROL "s-maxage=10", CONTROL "max-stale", 14, USE_ONCE_VALIDATED, false},
    {CONTROL "max-age=10, must-revalidate", CONTROL "max-stale", 14, USE_ONCE_VALIDATED, false},
    {CONTROL "max-age=10, stale-while-revalidate=5", "A: b", 14, USE_AND_REVALIDATE, true},
    {CONTROL "max-age=10, stale-while-revalidate=5", "A: b", 15, USE_ONCE_VALIDATED, true},
    {CONTROL "max-age=10, stale-if-error=2", "A: b", 12, USE_ONCE_VALIDATED, false},
};

TEST_EACH(stale_is_used_only_with_leave, uses)
{
    struct message message;
    struct freshness freshness;
    ck_assert(policy_may_store(&(struct cache_request){&with_ttl, .sent_at = NOW},
                               response_with(&message, 200, uses[_i].response), NOW, WALL,
                               &freshness));
    struct directives asked =
        directives_parse(request_with(&message, uses[_i].request), "Cache-Control");
    nanos then = NOW + uses[_i].age * SECOND;
    ck_assert_int_eq(policy_usability(&freshness, &asked, then), uses[_i].usability);
    ck_assert_int_eq(policy_covers_error(&freshness, then), uses[_i].covers_error);
}

static const char *const urls[][2] = {
    {"HTTP://Site.Test:80/A?B#c", "http://site.test/A?B"},
    {"https://site.test:443", "https://site.test/"},
    {"https://site.test:80?a", "https://site.test:80/?a"},
    {"http://[::1]:80/%2f", "http://[::1]/%2f"},
    {"ftp://site.test/", ""},
    {"/a", ""},
};

TEST_EACH(a_key_is_the_url_with_its_site_in_one_form, urls)
{
    struct arena arena = {0};
    ASSERT_SLICE(cache_key_of_url(slice_of(urls[_i][0]), &arena), urls[_i][1]);
    arena_free(&arena);
}

static const struct {
    const char *one;
    const char *other;
    bool are_alike;
} variants[] = {
    {"X-Kind: a, b", "x-kind: a\r\nX-Kind: b", true},
    {"Accept-Encoding: br, gzip", "Accept-Encoding: GZIP,br", true},
    {"A: 1", "A: 2", true},
    {"X-Kind: a, b", "X-Kind: b, a", false},
    {"X-Kind: a", "X-Kind: A", false},
    {"X-Kind:", "A: 1", false},
    {"X-Kind: a", "Accept-Encoding: a", false},
    {"X_Kind: a", "A: 1", false},
    {"X_Kind: a", "X-Kind: a", false},
    {"X.Kind: a", "A: 1", false},
};

TEST_EACH(only_equivalent_requests_share_a_variant, variants)
{
    struct arena arena = {0};
    struct message message;
    struct text one = {0};
    struct text other = {0};
    struct slice names =
        vary_names(response_with(&message, 200, "Vary: X-Kind\r\nVary: Accept-Encoding"), &arena);
    ASSERT_SLICE(names, "x-kind,accept-encoding");
    vary_describe(names, request_with(&message, variants[_i].one), &one);
    vary_describe(names, request_with(&message, variants[_i].other), &other);
    ck_assert_int_eq(slice_equal(text_slice(&one), text_slice(&other)), variants[_i].are_alike);
    text_free(&one);
    text_free(&other);
    arena_free(&arena);
}
