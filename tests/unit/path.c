#include "route/path.h"
#include "messages.h"
#include "route/case.h"
#include "route/regex.h"

static const char *const normal_paths[][2] = {
    {"/", "/"},
    {"/a/.b/c../", "/a/.b/c../"},
    {"//a///b//", "/a/b/"},
    {"/a/./b/../c", "/a/c"},
    {"/a/b/..", "/a/"},
    {"/../../a", "/a"},
    {"/a/%2e%2E/b", "/b"},
    {"/%61dmin%20%C3%a9", "/admin é"},
    {"/a%2f..%2fb", "/a%2F..%2Fb"},
    {"/%252e%00%0a%7f", "/%252e%00%0A%7F"},
    {"/%%%", "/%25%25%25"},
    {"/a%%32%46b", "/a%252Fb"},
};

TEST_EACH(a_path_is_normalised, normal_paths)
{
    struct arena arena = {0};
    struct slice normal = path_normalise(slice_of(normal_paths[_i][0]), &arena);
    ASSERT_SLICE(normal, normal_paths[_i][1]);
    arena_free(&arena);
}

TEST(normalising_a_path_twice_changes_nothing_more)
{
    static const char *const parts[] = {"/",   "/",   ".",   "..",  "a",   "%",   "2",  "e",
                                        "%2e", "%2f", "%25", "%32", "%65", "%00", "%41"};
    struct random random = {1};
    for (int i = 0; i < 20000; i++) {
        struct arena arena = {0};
        struct slice path = slice_of("/");
        for (unsigned count = random_below(&random, 10); count > 0; count--)
            path = ARENA_JOIN(&arena, path, slice_of(ONE_OF(&random, parts)));
        struct slice normal = path_normalise(path, &arena);
        if (!slice_equal(path_normalise(normal, &arena), normal))
            ck_abort_msg("'%s' is changed again", path.data);
        arena_free(&arena);
    }
}

static const struct {
    const char *path, *from, *to, *result;
} prefixes[] = {
    {"/api/x", "/api", "/v2", "/v2/x"},
    {"/api/x", "/api/", "/", "/x"},
    {"/api", "/api", "/", "/"},
    {"/api/", "/api", "/v2", "/v2/"},
    {"/x", "/", "/v2/", "/v2/x"},
    {"/apix", "/api", "/v2", "/apix"},
    {"/api", "/api/x", "/v2", "/api"},
    {"/%61pi/%61%2f%", "/api", "/v2", "/v2/%61%2f%"},
    {"/api/../api/x", "/api", "/v2", "/v2/x"},
    {"/api/%2e%2e/x", "/api", "/v2", "/api/%2e%2e/x"},
    {"/api//x", "/api", "/", "//x"},
    {"/api/bucket//key//", "/api", "/", "/bucket//key//"},
    {"/api/https://a.test/b", "/api", "/v2", "/v2/https://a.test/b"},
    {"//api///v1/a//b", "/api/v1", "/v2", "/v2/a//b"},
    {"/api/a//b/../c/.//d", "/api", "/", "/a//c//d"},
    {"/api/a//../b", "/api", "/", "/b"},
    {"/api//../b", "/api", "/v2", "/api//../b"},
    {"*", "/", "/v2", "*"},
};

TEST_EACH(a_prefix_is_replaced_by_whole_segments, prefixes)
{
    struct arena arena = {0};
    struct slice result =
        path_replace_prefix(slice_of(prefixes[_i].path), slice_of(prefixes[_i].from),
                            slice_of(prefixes[_i].to), &arena);
    ASSERT_SLICE(result, prefixes[_i].result);
    arena_free(&arena);
}

static const struct {
    const char *pattern, *path;
    bool matches;
} patterns[] = {
    {"/a", "/a", true},          {"/a", "/a/", false},      {"/a/*", "/a/b", true},
    {"/a/*", "/a/", false},      {"/a/*", "/a/b/c", false}, {"/a/**", "/a", true},
    {"/a/**", "/a/b/c/", true},  {"/a/**", "/ab", false},   {"/**/z", "/z/z/a", false},
    {"/**/a/b", "/a/a/b", true}, {"/**", "", true},         {"/*", "/**", true},
};

TEST_EACH(one_star_is_one_segment_and_two_are_any_number, patterns)
{
    ck_assert(pattern_matches(slice_of(patterns[_i].pattern), slice_of(patterns[_i].path)) ==
              patterns[_i].matches);
}

/* Trying every way to share out the segments would never end. */
TEST(a_pattern_of_many_double_stars_is_decided)
{
    struct text pattern = {0};
    struct text path = {0};
    for (int i = 0; i < 100; i++)
        text_add_string(&pattern, "/**/a");
    for (int i = 0; i < 8000; i++)
        text_add_string(&path, "/a");
    ck_assert(pattern_matches(text_slice(&pattern), text_slice(&path)));
    text_add_string(&pattern, "/b");
    ck_assert(!pattern_matches(text_slice(&pattern), text_slice(&path)));
    text_free(&pattern);
    text_free(&path);
}

static const struct {
    const char *pattern;
    size_t letters; /* the subject is a slash, so many of the letter a, and the ending */
    const char *ending;
    enum regex_result result;
} regexes[] = {
    {"^/a+/\\d+$", 3, "/12", REGEX_MATCH},
    {"^a", 3, "", REGEX_NO_MATCH},
    {"^x|\\.png$", 3, ".png", REGEX_MATCH},
    {"\\Q.png", 3, ".png", REGEX_MATCH},
    {"(?x) \\.png # pictures", 3, ".png", REGEX_MATCH},
    {"\\.png$", 16000, ".png", REGEX_MATCH},
    {"\\.png$", 16000, ".gif", REGEX_NO_MATCH},
    {".*\\.png$", 16000, ".png", REGEX_MATCH},
    {".*\\.png$", 16000, ".png.gif", REGEX_NO_MATCH},
    {"(*UTF)a", 3, "", REGEX_MATCH},
    {"(*UTF)(*UCP)a\\w$", 3, "é", REGEX_MATCH},
    {"(*UTF)^/a+.$", 3, "\xff", REGEX_MATCH},
    {"(*UTF)b", 3, "\xff", REGEX_NO_MATCH},
    {"(*NO_START_OPT)(*LIMIT_MATCH=1000)b", 3, "b", REGEX_MATCH},
    {"(*CRLF)(?x) b # a comment", 3, "b", REGEX_MATCH},
    {"a(*SKIP)x|b", 3, "b", REGEX_MATCH},
    {"<(?:b|(?R))>c", 3, "<x<b>c>c", REGEX_MATCH},
    {"<(?:b|(?R))>c$", 3, "<x<b>c>c", REGEX_NO_MATCH},
    {"(*LIMIT_MATCH=99999999)(a|aa)+$", 60, "!", REGEX_LIMIT_EXCEEDED},
    {"^/(a+)+$", 60, "!", REGEX_LIMIT_EXCEEDED},
    {"(a|aa)+$", 60, "!", REGEX_LIMIT_EXCEEDED},
    {"a{1,100}a{1,100}$", 16000, "!", REGEX_LIMIT_EXCEEDED},
    {"[a-z]+\\.png", 16000, "!.png", REGEX_LIMIT_EXCEEDED},
};

TEST_EACH(a_regex_searches_the_path_with_bounded_work, regexes)
{
    struct arena arena = {0};
    struct text text = {0};
    const struct regex *regex = regex_compile(regexes[_i].pattern, &arena, &text);
    ck_assert_msg(regex, "%s", text_string(&text));
    text_add_string(&text, "/");
    text_add_repeated(&text, 'a', regexes[_i].letters);
    text_add_string(&text, regexes[_i].ending);
    ck_assert_int_eq(regex_match(regex, text_slice(&text), &(struct routing_work){0}),
                     regexes[_i].result);
    text_free(&text);
    arena_free(&arena);
}

static const char *const bad_regexes[][2] = {
    {"ab(c", ", at character 4"},
    {"(*UTF)ab(c", ", at character 10"},
    {"éé(c", ", at character 4"},
};

TEST_EACH(a_bad_regex_is_refused_with_the_place_as_written, bad_regexes)
{
    struct arena arena = {0};
    struct text error = {0};
    ck_assert_ptr_null(regex_compile(bad_regexes[_i][0], &arena, &error));
    ck_assert_ptr_nonnull(strstr(text_string(&error), bad_regexes[_i][1]));
    text_free(&error);
    arena_free(&arena);
}

TEST(a_regex_too_large_for_callouts_still_matches)
{
    struct arena arena = {0};
    struct text pattern = {0};
    for (int i = 0; i < 1000; i++)
        text_printf(&pattern, "%s/blocked-%d$", i > 0 ? "|" : "", i);
    const struct regex *regex = regex_compile(text_string(&pattern), &arena, NULL);
    ck_assert_ptr_nonnull(regex);
    struct routing_work work = {0};
    ck_assert_int_eq(regex_match(regex, slice_of("/a/blocked-999"), &work), REGEX_MATCH);
    ck_assert_int_eq(regex_match(regex, slice_of("/a/blocked-1000"), &work), REGEX_NO_MATCH);
    text_free(&pattern);
    arena_free(&arena);
}

static struct slice random_text(struct random *random, const char *const *parts, size_t count,
                                struct arena *arena)
{
    struct slice text = slice_of("");
    for (unsigned left = 1 + random_below(random, 7); left > 0; left--)
        text = ARENA_JOIN(arena, text, slice_of(parts[random_below(random, count)]));
    return text;
}

TEST(trigrams_never_rule_out_a_path_that_the_regex_matches)
{
    static const char *const items[] = {
        "abk",      "abk",  "bab",   "/",         "\\.",   "A",   "?",       "*",    "{0}",
        "{2}",      "|",    "(",     ")",         "(?:",   "(?!", "(?<=",    "(?i)", "(?x)",
        "(?x:",     " ",    "#",     "(?#(|)",    "[a|(]", "\\(", "\\Q",     "\\E",  "(?!)",
        "(abk){2}", "(?1)", "(?(1)", "(*ACCEPT)", "(?|",   "\\K", "(a|bab)", "\n",   "é"};
    static const char *const parts[] = {"abk", "bab", "ABK", "a", "/", ".", "(", "ab\u212a", "É"};
    struct random random = {1};
    unsigned tested = 0;
    for (int round = 0; round < 30000; round++) {
        struct arena arena = {0};
        struct slice pattern = ARENA_JOIN(&arena, slice_of(round % 4 ? "" : "(*UTF)"),
                                          random_text(&random, items, LENGTH_OF(items), &arena));
        const struct regex *regex = regex_compile(pattern.data, &arena, NULL);
        struct required_trigrams required = {0};
        if (regex)
            required = regex_trigrams(regex);
        for (int i = 0; required.count > 0 && i < 30; i++) {
            struct slice path = random_text(&random, parts, LENGTH_OF(parts), &arena);
            path = i % 2 ? case_fold_unicode(path, &arena) : path;
            if (regex_match(i % 2 ? regex_ignoring_case(regex) : regex, path,
                            &(struct routing_work){0}) != REGEX_MATCH)
                continue;
            struct trigram_set set = {0};
            trigram_set_add(&set, path);
            tested++;
            if (!trigram_set_has_all(&set, &required))
                ck_abort_msg("'%s' matches '%.*s'", pattern.data, SLICE_ARGS(path));
        }
        arena_free(&arena);
    }
    ck_assert_uint_gt(tested, 1000);
}

static const char *const foldings[][2] = {
    {"/Admin/@[Z", "/admin/@[z"},
    {"/ÄÖ/ΣΟΦΟς", "/äö/σοφοσ"},
    {"/\u212aey/\u017fet/adm\u0131n/ADM\u0130N", "/key/set/admin/admin"},
    {"/\u023a\u023a\u023a", "/\u2c65\u2c65\u2c65"},
    {"/\xff\xc3/日本", "/\xff\xc3/日本"},
};

TEST_EACH(spellings_that_differ_in_case_fold_alike, foldings)
{
    struct arena arena = {0};
    struct slice folded = case_fold(slice_of(foldings[_i][0]), &arena);
    ASSERT_SLICE(folded, foldings[_i][1]);
    arena_free(&arena);
}
