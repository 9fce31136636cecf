#include "route/template.h"

#include <fnmatch.h>

#include "base/random.h"
#include "base/scan.h"
#include "base/wildcard.h"
#include "http/syntax.h"
#include "route/path.h"
#include "route/query.h"
#include "route/readings.h"
#include "template_text.h"
#include "unit.h"

/* `value` is both the request's parameter v and its group 0. A fault gives "refused". */
static struct slice expand(const char *text, enum template_place place, const char *target,
                           struct slice value, struct arena *arena)
{
    struct http_field host = {SLICE("Host"), SLICE("site.test:81"), .kind = FIELD_HOST};
    struct http_head head = {
        .target = slice_of(target), .kinds = KIND(FIELD_HOST), .fields = {&host, 1}};
    struct request request = {.scheme = SLICE("https"),
                              .query = {&(struct parameter){SLICE("v"), value}, 1},
                              .groups = {&(struct regex_group){SLICE(""), value}, 1}};
    request_read_head(&request, &head, arena);
    const struct template *template = template_of(text, place, arena);
    HOLDS(template);
    struct expansion result =
        template_expand(template, &(struct value_source){.request = &request});
    return result.fault ? slice_of("refused") : result.text;
}

#define TEXT "${request.param.v}"
#define GROUP "${match.0}"

static const struct {
    enum template_place place;
    const char *template;
    const char *value;
    const char *expected;
} cases[] = {
    {PLACE_URL, "${request.url}/", "", "https://site.test:81/a%20b/?q=1&r"},
    {PLACE_URL, "${request.scheme}://${request.host}:8443${request.uri}", "",
     "https://site.test:8443/a%20b?q=1&r"},
    {PLACE_URL, "${request.uri}?x=" TEXT, "a&b", "/a%20b?q=1&r&x=a%26b"},
    {PLACE_URL, "${request.uri}&x=1#" TEXT, "#", "/a%20b?q=1&r&x=1#%23"},
    {PLACE_URL, "/?${request.query}&all=${request.query}", "", "/?q=1&r&all=q%3D1%26r"},
    {PLACE_URL, "/?to=${request.url}", "", "/?to=https%3A//site.test%3A81/a%2520b%3Fq%3D1%26r"},
    {PLACE_URL, "/a?" TEXT, "", "/a"},
    {PLACE_URL, "https://example.com" GROUP, ".evil.test", "https://example.com/.evil.test"},
    {PLACE_URL, "https://example.com" GROUP ".html", "/a", "https://example.com/a.html"},
    {PLACE_URL, "https://${request.host}" GROUP, "@evil.test", "https://site.test/@evil.test"},
    {PLACE_URL, "https://shard" GROUP ".example.com", "7", "https://shard7.example.com/"},
    {PLACE_URL, "https://" TEXT ".example.com/", "evil.test:", "refused"},
    {PLACE_URL, "https://" TEXT "/", "good.test@evil.test", "refused"},
    {PLACE_URL, "https://" TEXT "/a", "[::1]:8", "https://[::1]:8/a"},
    {PLACE_URL, "https://" TEXT "/evil.test", "", "refused"},
    {PLACE_URL, "https://example.com:" TEXT "/", "1.evil.test", "refused"},
    {PLACE_URL, "//cdn.test/" GROUP, "/a", "//cdn.test/a"},
    {PLACE_URL, TEXT "://example.com/", "javascript", "refused"},
    {PLACE_URL, GROUP, "https://evil.test", "/https://evil.test"},
    {PLACE_URL, "/" TEXT "/evil.test", "", "/evil.test"},
    {PLACE_URL, "/a/." GROUP, "%2E/b", "refused"},
    {PLACE_URL, "/a/" TEXT, "../b", "/a/..%2Fb"},
    {PLACE_URL, "/as//../written", "", "/as//../written"},
    {PLACE_TARGET, "/a/" TEXT, "../b", "refused"},
    {PLACE_TARGET, "/a/" GROUP, "..;/b", "refused"},
    {PLACE_TARGET, "/a/" GROUP, "..\\b", "refused"},
    {PLACE_TARGET, "/a/" GROUP, "b..c%2", "/a/b..c%252?q=1&r"},
    {PLACE_TARGET, "/app/${request.path}", "", "/app/a%20b?q=1&r"},
    {PLACE_TARGET, "/?q=" GROUP "?", "a/b c+%25", "/?q=a/b%20c%2B%25"},
    {PLACE_HEADER, " " TEXT, "a\tb ", "a%09b"},
    {PLACE_HEADER, "name=\"" TEXT "\"; raw=" TEXT, "\"", "name=\"\\\"\"; raw=\""},
    {PLACE_ATTRIBUTES, "<" TEXT ">; rel=next", "a>, <b", "<a%3E%2C%20%3Cb>; rel=next"},
    {PLACE_LINK, "</a>; x=" TEXT ", </" TEXT "?b=" TEXT ">; title=\"" TEXT "\"", "/&>,",
     "</a>; x=/&%3E%2C, </%2F%26%3E%2C?b=%2F%26%3E%2C>; title=\"/&>%2C\""},
    {PLACE_LINK, "<${request.url}>, <https://example.com" GROUP ">", ".evil.test",
     "<https://site.test:81/a%20b?q=1&r>, <https://example.com/.evil.test>"},
    {PLACE_LINK, "</a/" TEXT "/b>", "..", "refused"},
    {PLACE_REFRESH, TEXT "; URL='/?a=" TEXT "'", "'&", "'&; URL='/?a=%27%26'"},
    {PLACE_REFRESH, "0; url=" GROUP, "//evil.test", "0; url=/evil.test"},
    {PLACE_HTML, "<!-- don't --><a id=" TEXT " b = '>' c=" TEXT ">", "a b",
     "<!-- don't --><a id=a&#32;b b = '>' c=a&#32;b>"},
    {PLACE_JAVASCRIPT, "// don't\nf(" TEXT "); /* \" */ f(" TEXT ", '//" TEXT "')", "a",
     "// don't\nf(\"a\"); /* \" */ f(\"a\", '//a')"},
    {PLACE_JAVASCRIPT, "`" TEXT "`", "${a}", "`\\u0024\\u007ba\\u007d`"},
    {PLACE_JAVASCRIPT, "/'/.test(" TEXT ")", "f()", "/'/.test(f\\u0028\\u0029)"},
    {PLACE_HTML, "It's <a title='" TEXT "' id=" TEXT ">",
     "' a=", "It's <a title='&#39; a=' id=&#39;&#32;a&#61;>"},
    {PLACE_HTML, TEXT, "\u00e9\xff\x01", "\u00e9\ufffd\ufffd"},
    {PLACE_JSON, "[\"\\\"" TEXT "\", " TEXT "]", "12", "[\"\\\"12\", 12]"},
    {PLACE_JSON, "[" TEXT "]", "1,2", "[\"1,2\"]"},
    {PLACE_JSON, "[" TEXT "]", "007", "[\"007\"]"},
    {PLACE_JSON, "\"" TEXT "\"", "</\xff", "\"\\u003c/\\ufffd\""},
    {PLACE_KEY, "user " TEXT, "", ""},
    {PLACE_KEY, "${request.path} " TEXT, "%", "/a b %"},
};

TEST_EACH(a_value_is_escaped_for_its_place, cases)
{
    struct arena arena = {0};
    struct slice result = expand(cases[_i].template, cases[_i].place, "/a%20b?q=1&r",
                                 slice_of(cases[_i].value), &arena);
    ASSERT_SLICE(result, cases[_i].expected);
    arena_free(&arena);
}

TEST(a_header_with_more_urls_than_fit_is_refused)
{
    struct arena arena = {0};
    struct slice text = slice_of("");
    for (int count = 1; count <= TEMPLATE_MAX_VALUES; count++) {
        text = ARENA_JOIN(&arena, text, SLICE("<${request.url}>,"));
        HOLDS((template_of(text.data, PLACE_LINK, &arena) != NULL) == (count <= 20));
    }
    arena_free(&arena);
}

static struct slice random_value(struct random *random, struct arena *arena)
{
    static const char *const pieces[] = {".",   ".", "/",    "\\", "%",    "2e", "%2F",
                                         "%25", "?", "#",    "&",  "=",    "@",  ":",
                                         ";",   " ", "\r\n", "a",  "\xff", "+"};
    struct slice value = slice_of("");
    for (uint64_t count = random_next(random) % 6; count > 0; count--)
        value = ARENA_JOIN(arena, value, slice_of(pieces[random_next(random) % LENGTH_OF(pieces)]));
    return value;
}

TEST(no_value_leaves_its_part_of_a_url)
{
    struct random random = {1};
    for (int i = 0; i < 20000; i++) {
        struct arena arena = {0};
        struct slice value = random_value(&random, &arena);
        struct slice target =
            expand("/top/" GROUP "." TEXT "?v=" TEXT, PLACE_TARGET, "/", value, &arena);
        if (!slice_is(target, "refused")) {
            HOLDS(http_target_length(target) == target.length && !strchr(target.data, '#'));
            struct readings readings;
            HOLDS(path_readings(slice_split(&target, '?'), true, &readings,
                                &(struct routing_work){0}, &arena));
            ARRAY_EACH (reading, readings.paths)
                HOLDS(slice_starts_with(*reading, "/top/"));
            HOLDS(scan_skip(&target, "v=") && !strchr(target.data, '&'));
            HOLDS(slice_equal(query_decode(target, &arena), value));
        }
        struct slice url = expand(GROUP TEXT, PLACE_URL, "/", value, &arena);
        HOLDS(slice_is(url, "refused") || (url.data[0] == '/' && !is_one_of(url.data[1], "/\\")));
        struct slice header = expand(TEXT, PLACE_HEADER, "/", value, &arena);
        HOLDS(http_value_length(header) == header.length);
        arena_free(&arena);
    }
}

static const char *const removals[][2] = {
    {"/a", "/a"},
    {"/a?", "/a?"},
    {"/a?b&&c&", "/a?b&&c&"},
    {"/a?utm_x", "/a"},
    {"/a?utm_x=1&b=2&utm_y=3&c", "/a?b=2&c"},
    {"/a?b=utm_x&UTM_x&id", "/a?b=utm_x&UTM_x"},
    {"/utm_x?i%64=1&ids=2", "/utm_x?ids=2"},
};

TEST_EACH(parameters_are_removed_by_their_decoded_names, removals)
{
    struct arena arena = {0};
    struct slice patterns[] = {SLICE("utm_*"), SLICE("id")};
    struct slice target =
        query_remove(slice_of(removals[_i][0]), (slice_list){patterns, 2}, &arena);
    ASSERT_SLICE(target, removals[_i][1]);
    arena_free(&arena);
}

TEST(a_wildcard_matches_what_fnmatch_does)
{
    struct random random = {2};
    for (int i = 0; i < 20000; i++) {
        char pattern[8] = "";
        char name[8] = "";
        for (uint64_t length = random_next(&random) % 7; length > 0; length--)
            pattern[length - 1] = "ab*"[random_next(&random) % 3];
        for (uint64_t length = random_next(&random) % 7; length > 0; length--)
            name[length - 1] = "ab*"[random_next(&random) % 3];
        HOLDS(wildcard_matches(slice_of(pattern), slice_of(name), NULL) ==
              (fnmatch(pattern, name, 0) == 0));
    }
}
