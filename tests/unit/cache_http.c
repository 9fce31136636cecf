/* The parts of HTTP that a cache reads: lists, dates, directives, conditions and codings. */
#include "cache_messages.h"
#include "http/coding.h"
#include "http/conditions.h"
#include "http/date.h"
#include "http/directives.h"
#include "http/list.h"

#define THEN "Sun, 06 Nov 1994 08:49:37 GMT"
#define LATER "Sun, 06 Nov 1994 08:49:38 GMT"

static const char *const lists[][2] = {
    {"A: 1, 2\r\nB: 3\r\na: ,, 4 ,", "1|2|4|"},
    {"A: x=\"1,2\", 3", "x=\"1,2\"|3|"},
    {"A: \"1\\\",2\", 3", "\"1\\\",2\"|3|"},
    {"A: x=\"1, private\r\nA: \"2,3\"", "x=\"1|private|\"2,3\"|"},
    {"A:\r\nB: 1", ""},
};

TEST_EACH(a_list_spans_fields_and_heeds_closed_quotes, lists)
{
    struct message message;
    struct text items = {0};
    struct http_list list = http_list_named(request_with(&message, lists[_i][0]), "A");
    for (struct slice item; http_list_next(&list, &item);)
        text_printf(&items, "%.*s|", SLICE_ARGS(item));
    ck_assert_str_eq(text_string(&items), lists[_i][1]);
    text_free(&items);
}

/* A parser that took quadratic time would make this test time out. */
TEST(stray_quotes_do_not_make_a_list_slow)
{
    struct text value = {0};
    size_t count = 0;
    for (int i = 0; i < 1000000; i++)
        text_add_string(&value, "\\\",");
    struct http_list list = {.rest = text_slice(&value)};
    for (struct slice item; http_list_next(&list, &item);)
        count++;
    ck_assert_uint_eq(count, 1000000);
    text_free(&value);
}

TEST(a_date_has_three_forms_and_no_looser_one)
{
    static const char *const good[] = {THEN, "Sunday, 06-Nov-94 08:49:37 GMT",
                                       "Sun Nov  6 08:49:37 1994"};
    static const char *const bad[] = {"",
                                      "0",
                                      "Sun, 6 Nov 1994 08:49:37 GMT",
                                      "Sun, 06 Nov 1994 08:49:37 UTC",
                                      "Sun,  06 Nov 1994 08:49:37 GMT",
                                      "Sun, 06 Nov 1994 24:49:37 GMT",
                                      "Sun, 06 Nov 1994 08:49:37 GMT, Sun, 06 Nov 1994"};
    time_t when;
    for (size_t i = 0; i < LENGTH_OF(good); i++)
        ck_assert_msg(http_date_parse(slice_of(good[i]), &when) && when == 784111777, "%s",
                      good[i]);
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        ck_assert_msg(!http_date_parse(slice_of(bad[i]), &when), "%s", bad[i]);
}

TEST(a_date_reads_back_as_it_was_written)
{
    struct random random = {1};
    for (int i = 0; i < 2000; i++) {
        time_t when = (time_t)random_below_wide(&random, 253402300800); /* the year 10000 */
        time_t read;
        HOLDS(http_date_parse(slice_of(http_date_format(when).string), &read) && read == when);
    }
}

static const struct {
    const char *fields;
    int64_t max_age;
    bool is_private;
} controls[] = {
    {"C: MAX-AGE=\"060\"", 60, false},
    {"C: max-age=9\r\nC: max-age=5, max-age=7", 5, false},
    {"C: max-age=-1, max-age=5", 0, false},
    {"C: max-age", 0, false},
    {"C: max-age=99999999999999999999999", MAX_DELTA_SECONDS, false},
    {"C: x=\"max-age=5, private\"", NOT_GIVEN, false},
    {"C: private=\"a, b\", max-age=5", 5, true},
    {"C: max-age=5; Private", 0, true},
};

TEST_EACH(directives_are_read_the_way_that_caches_least, controls)
{
    struct message message;
    struct directives said =
        directives_parse(response_with(&message, 200, controls[_i].fields), "C");
    ck_assert_int_eq(said.max_age, controls[_i].max_age);
    ck_assert_int_eq(said.is_private, controls[_i].is_private);
}

static const struct {
    const char *asked;
    unsigned status;
    bool is_unmodified;
} conditions[] = {
    {"If-None-Match: \"a\", W/\"v\"", 200, true},
    {"If-None-Match: *", 200, true},
    {"If-None-Match: *", 404, false},
    {"If-None-Match: \"V\"\r\nIf-Modified-Since: " LATER, 200, false},
    {"If-Modified-Since: " THEN, 200, true},
    {"If-Modified-Since: Sun, 06 Nov 1994 08:49:36 GMT", 200, false},
    {"If-Modified-Since: tomorrow", 200, false},
};

#define VALIDATORS "ETag: \"v\"\r\nLast-Modified: " THEN "\r\nDate: " LATER

TEST_EACH(tags_come_before_dates, conditions)
{
    struct message request;
    struct message response;
    ck_assert_int_eq(
        http_is_unmodified(request_with(&request, conditions[_i].asked),
                           response_with(&response, conditions[_i].status, VALIDATORS)),
        conditions[_i].is_unmodified);
}

static const struct {
    const char *asked;
    enum range_result verdict;
    struct byte_range range;
} ranges[] = {
    {"Range: bytes=2-4", RANGE_PART, {2, 5}},
    {"Range: bytes=2-", RANGE_PART, {2, 10}},
    {"Range: bytes=-3", RANGE_PART, {7, 10}},
    {"Range: bytes=-30", RANGE_PART, {0, 10}},
    {"Range: bytes=9-9223372036854775807", RANGE_PART, {9, 10}},
    {"Range: bytes=0-0\r\nIf-Range: \"v\"", RANGE_PART, {0, 1}},
    {"Range: bytes=0-0\r\nIf-Range: " THEN, RANGE_PART, {0, 1}},
    {"Range: bytes=0-0\r\nIf-Range: W/\"v\"", .verdict = RANGE_WHOLE},
    {"Range: bytes=0-0\r\nIf-Range: " LATER, .verdict = RANGE_WHOLE},
    {"Range: bytes=4-2", .verdict = RANGE_WHOLE},
    {"Range: bytes=-", .verdict = RANGE_WHOLE},
    {"Range: bytes=0-1,3-4", .verdict = RANGE_WHOLE},
    {"Range: lines=0-1", .verdict = RANGE_WHOLE},
    {"Range: bytes=10-", .verdict = RANGE_UNSATISFIABLE},
    {"Range: bytes=-0", .verdict = RANGE_UNSATISFIABLE},
};

TEST_EACH(one_range_of_the_same_version_is_served, ranges)
{
    struct message request;
    struct message response;
    struct byte_range range;
    ck_assert_int_eq(http_range_of(request_with(&request, ranges[_i].asked),
                                   response_with(&response, 200, VALIDATORS), 10, &range),
                     ranges[_i].verdict);
    if (ranges[_i].verdict == RANGE_PART)
        ck_assert(range.start == ranges[_i].range.start && range.end == ranges[_i].range.end);
}

struct judged {
    const char *fields;
    bool is_so;
};

static const struct judged acceptances[] = {
    {"Accept-Encoding: br, GZIP;q=0.1", true},
    {"Accept-Encoding: *", true},
    {"Accept-Encoding: *, gzip ; Q=0.000", false},
    {"Accept-Encoding: *;q=0, br", false},
    {"Accept-Encoding: gzip\r\nCache-Control: no-transform", false},
    {"Accept: gzip", false},
};

static const struct judged contents[] = {
    {"Content-Type: Text/HTML; charset=utf-8", true},
    {"Content-Type: image/svg+xml", true},
    {"Content-Type: image/png", false},
    {"Content-Type: text/event-stream; a=b", false},
    {"Content-Type: application/grpc+json", false},
    {"Content-Type: text/css\r\nContent-Length: 255", false},
    {"Content-Type: text/css\r\nContent-Encoding: br", false},
    {"Content-Type: text/css\r\nCache-Control: no-transform", false},
};

TEST_EACH(gzip_is_for_those_who_accept_it, acceptances)
{
    struct message message;
    const struct http_head *request = request_with(&message, acceptances[_i].fields);
    ck_assert_int_eq(http_choose_compression(request, &(struct codings){{CODING_GZIP}, 1}),
                     acceptances[_i].is_so ? CODING_GZIP : CODING_IDENTITY);
}

TEST_EACH(only_plain_text_of_some_length_is_worth_compressing, contents)
{
    struct message message;
    ck_assert_int_eq(http_is_worth_compressing(response_with(&message, 200, contents[_i].fields)),
                     contents[_i].is_so);
}
