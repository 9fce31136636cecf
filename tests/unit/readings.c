#include "route/readings.h"
#include "messages.h"
#include "route/path.h"

/* Holds whatever a test allocates, until the process exits. */
static struct arena arena;

static struct readings readings_of(struct slice path)
{
    struct readings found;
    HOLDS(path_readings(path, true, &found, &(struct routing_work){0}, &arena));
    return found;
}

static size_t times_read_as(struct readings found, struct slice wanted)
{
    size_t times = 0;
    ARRAY_EACH (path, found.paths)
        times += slice_equal(*path, wanted);
    return times;
}

static const char *const readings[][2] = {
    {"/open/..%2fsecret", "/secret"},
    {"/open/..%2Fsecret", "/secret"},
    {"/open/..\\secret", "/secret"},
    {"/open/..%5csecret", "/secret"},
    {"/open/..;x/secret", "/secret"},
    {"/open/..%3bx/secret", "/secret"},
    {"/secret;x=1", "/secret"},
    {"/secret%00.png", "/secret"},
    {"//open/secret", "/secret"},
    {"/secret//../open", "/secret/open"},
    {"/secret/../open", "/secret/../open"},
    {"/open/../secret/%2e%2e/open", "/secret/../open"},
    {"/open/%252e%252e/secret", "/secret"},
    {"/open/%25252e%25252e/secret", "/secret"},
    {"/open/%25%32%65%25%32%65/secret", "/secret"},
    {"/open/%%32e%%32e/secret", "/secret"},
    {"/open/%2%65%2%65/secret", "/secret"},
    {"/open/..%2%66secret", "/secret"},
    {"/open/..%252f..%255csecret", "/secret"},
    {"/%2573ecret", "/secret"},
    {"/open/%252e%252e/secret/%25252e%25252e/open", "/secret/%252e%252e/open"},
};

TEST_EACH(a_path_is_also_read_as_a_quirky_backend_would, readings)
{
    struct slice wanted = slice_of(readings[_i][1]);
    ck_assert_msg(times_read_as(readings_of(slice_of(readings[_i][0])), wanted) == 1,
                  "%s is not read as %s", readings[_i][0], readings[_i][1]);
}

static const char *const harmless[] = {
    "/open/a.b",    "/open/a%2fb", "/open/a;v=1/b",     "/open//a",
    "/open/100%25", "/open/100%",  "/open/.well-known", "/open/a/../b",
};

TEST_EACH(a_harmless_path_has_no_reading_that_leaves_its_folder, harmless)
{
    struct readings found = readings_of(slice_of(harmless[_i]));
    ck_assert_uint_gt(found.paths.count, 0);
    ARRAY_EACH (path, found.paths)
        ck_assert(slice_starts_with(*path, "/open/"));
}

TEST(a_long_path_with_many_quirks_runs_out_of_work)
{
    struct text path = {0};
    struct readings found;
    struct routing_work work = {0};
    text_add_string(&path, "/open/a/b/c;d%2f%5c%252e%00//");
    ck_assert(path_readings(text_slice(&path), true, &found, &work, &arena));
    text_add_repeated(&path, 'a', 16000);
    ck_assert(!path_readings(text_slice(&path), true, &found, &work, &arena));
    ck_assert_uint_lt(work.spent, 2 * MAX_ROUTING_WORK);
    text_free(&path);
}

static const struct {
    const char *normal;
    bool hides;
} dots[] = {
    {"/a/..%2Fb", true},     {"/a%2F../b", true},    {"/a/..\\b", true},
    {"/a/..;x/b", true},     {"/a/..%00", true},     {"/a/%252e%252E/b", true},
    {"/a/.%25252e", true},   {"/a%2Fb/x..y", false}, {"/a/main...next", false},
    {"/a%2F...%2Fb", false}, {"/a/b%2520c", false},  {"/a/..b%2Fc..", false},
};

TEST_EACH(only_a_whole_segment_of_two_dots_can_climb, dots)
{
    ck_assert(path_hides_dot_segment(slice_of(dots[_i].normal), &arena) == dots[_i].hides);
}

TEST(the_readings_of_a_random_path_are_different_paths_with_the_normal_form_first)
{
    static const char *const parts[] = {"/",   "..",  ".",   "a",   ";",   "\\", "%",  "%25",
                                        "%2f", "%2e", "%00", "%5c", "%3b", "2",  "%65"};
    struct random random = {1};
    struct text path = {0};
    for (int round = 0; round < 5000; round++) {
        text_clear(&path);
        text_add_string(&path, "/");
        for (unsigned left = random_below(&random, 10); left > 0; left--)
            text_add_string(&path, ONE_OF(&random, parts));
        struct readings found = readings_of(text_slice(&path));
        HOLDS(slice_equal(found.paths.items[0], path_normalise(text_slice(&path), &arena)));
        ARRAY_EACH (reading, found.paths) {
            HOLDS(slice_starts_with(*reading, "/") && times_read_as(found, *reading) == 1);
            HOLDS(!memchr(reading->data, '\0', reading->length));
        }
        arena_free(&arena);
    }
    text_free(&path);
}
