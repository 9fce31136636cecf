#include "base/text.h"
#include "http/h1/body.h"
#include "http/h1/parse.h"
#include "unit.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"

static const struct {
    struct slice bytes;
    enum http_parse_status status;
} requests[] = {
    {BYTES(GET "\r\n"), HTTP_COMPLETE},
    {BYTES("\r\n" GET "X_y:\r\n\r\n"), HTTP_COMPLETE},
    {BYTES("GET /?q=é|x HTTP/1.0\n\n"), HTTP_COMPLETE},
    {BYTES(GET "Content-Length: 1\r\nContent-Length: 1\r\n\r\n"), HTTP_COMPLETE},
    {BYTES(GET "Content-Length: 1\r\nContent-Length: 2\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "Content-Length: +1\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "Content-Length: 1, 1\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "Transfer-Encoding: gzip, chunked\r\n\r\n"), HTTP_MALFORMED},
    {BYTES("GET / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "X : y\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "X: y\r\n z\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "X: y\rz\r\n\r\n"), HTTP_MALFORMED},
    {BYTES(GET "X: y\0z\r\n\r\n"), HTTP_MALFORMED},
    {BYTES("GET  / HTTP/1.1\r\n\r\n"), HTTP_MALFORMED},
};

TEST_EACH(a_request_gets_one_verdict_however_much_of_it_has_come, requests)
{
    struct http_parsed parsed;
    struct slice whole = requests[_i].bytes;
    for (size_t length = 0; length <= whole.length; length++) {
        enum http_parse_status status =
            http_parse_request(&(struct slice){whole.data, length}, &parsed);
        if (length == whole.length)
            ck_assert_int_eq(status, requests[_i].status);
        else if (status != HTTP_INCOMPLETE)
            HOLDS(status == requests[_i].status && status != HTTP_COMPLETE);
        HOLDS(status != HTTP_MALFORMED || parsed.head.fault.rule);
    }
}

TEST(a_head_keeps_its_case_and_order_and_leaves_the_body)
{
    struct slice input = slice_of("HTTP/1.1 200 All good\r\nb:  2 \r\nA: 1\r\n\r\nbody");
    struct http_parsed parsed;
    ck_assert_int_eq(http_parse_response(&input, &parsed), HTTP_COMPLETE);
    ASSERT_SLICE(parsed.head.reason, "All good");
    ASSERT_SLICE(parsed.head.fields.items[0].value, "2");
    ASSERT_SLICE(parsed.head.fields.items[1].name, "A");
    ASSERT_SLICE(input, "body");
    ck_assert_int_eq(parsed.head.framing, BODY_UNTIL_CLOSE);
}

/* A check parses all that has come again after each read, so a repair must not change the result.
 */
TEST(a_repaired_response_reads_the_same_again_and_is_incomplete_until_its_end)
{
    char bytes[] = "\r\nHTTP/1.1 200 O\001K\r\nA :\r\n 1 \r\n\t2\r\r\nB(): 3\r\nC: 4\n 5\n\r\n";
    struct http_parsed parsed;
    for (size_t length = 0; length < strlen(bytes); length++)
        HOLDS(http_parse_response(&(struct slice){bytes, length}, &parsed) == HTTP_INCOMPLETE);
    for (int round = 0; round < 2; round++) {
        struct slice input = slice_of(bytes);
        ck_assert_int_eq(http_parse_response(&input, &parsed), HTTP_COMPLETE);
        ck_assert(input.length == 0 && parsed.head.fields.count == 2);
        ASSERT_SLICE(parsed.head.reason, "O K");
        ASSERT_SLICE(parsed.head.fields.items[0].value, "1 2");
        ASSERT_SLICE(parsed.head.fields.items[1].value, "4 5");
    }
}

static const struct {
    const char *bytes;
    const char *body; /* NULL if malformed */
} chunked[] = {
    {"1\r\nab\n0\r\n", NULL},
    {"3\r\nabc\r\nA;x=\"y\"\r\n0123456789\r\n0\r\n", "abc0123456789"},
    {"003 ;x\r\nabc\r\n000\r\n", "abc"},
    {"3\nabc\r\n0\r\n", NULL},
    {"3\r\nabcd\r\n0\r\n", NULL},
    {"0x3\r\nabc\r\n0\r\n", NULL},
    {"3 \r\nabc\r\n0\r\n", NULL},
    {"3;x\ny\r\nabc\r\n0\r\n", NULL},
    {"10000000000000003\r\nabc\r\n0\r\n", NULL},
};

static enum http_body_event decode(struct slice rest, size_t piece_size, struct text *out)
{
    struct http_body body = {.framing = BODY_CHUNKED};
    enum http_body_event event = BODY_NEEDS_MORE;
    while (event == BODY_NEEDS_MORE && rest.length > 0) {
        struct slice piece = {rest.data, MIN(piece_size, rest.length)};
        struct slice data;
        rest = slice_from(rest, piece.length);
        while ((event = http_body_next(&body, &piece, &data)) == BODY_DATA)
            text_add(out, data);
    }
    return event;
}

TEST_EACH(chunks_decode_the_same_however_they_are_split, chunked)
{
    for (size_t size = 1; size <= strlen(chunked[_i].bytes); size++) {
        struct text body = {0};
        enum http_body_event event = decode(slice_of(chunked[_i].bytes), size, &body);
        HOLDS(event == (chunked[_i].body ? BODY_TRAILERS : BODY_MALFORMED));
        HOLDS(!chunked[_i].body || slice_is(text_slice(&body), chunked[_i].body));
        text_free(&body);
    }
}

static const struct {
    const char *before, *repeated, *after;
    size_t most;
    enum http_parse_status beyond;
} limits[] = {
    {"GET ", "/", " HTTP/1.1\r\n\r\n", HTTP_MAX_TARGET, HTTP_TARGET_TOO_LONG},
    {GET "A: ", "a", "\r\n\r\n", HTTP_MAX_HEAD - (sizeof GET "A: \r\n\r\n" - 1),
     HTTP_HEAD_TOO_LARGE},
    {GET, "A: a\r\n", "\r\n", HTTP_MAX_FIELDS - 1, HTTP_HEAD_TOO_LARGE},
    {"", "\r\n", GET "\r\n", 8, HTTP_MALFORMED},
};

TEST_EACH(a_head_may_reach_a_limit_but_not_pass_it, limits)
{
    for (size_t excess = 0; excess <= 1; excess++) {
        struct text text = {0};
        text_add_string(&text, limits[_i].before);
        for (size_t i = 0; i < limits[_i].most + excess; i++)
            text_add_string(&text, limits[_i].repeated);
        text_add_string(&text, limits[_i].after);
        struct slice input = text_slice(&text);
        struct http_parsed parsed;
        ck_assert_int_eq(http_parse_request(&input, &parsed),
                         excess ? limits[_i].beyond : HTTP_COMPLETE);
        text_free(&text);
    }
}

static const struct {
    const char *bytes;
    enum http_parse_status status;
} trailers[] = {
    {"\r\n", HTTP_COMPLETE},         {"A: 1\r\nB:\r\n\r\n", HTTP_COMPLETE},
    {"A: 1\r\n\r", HTTP_INCOMPLETE}, {"\n", HTTP_MALFORMED},
    {"A: 1\n\r\n", HTTP_MALFORMED},  {"A: 1\r\n 2\r\n\r\n", HTTP_MALFORMED},
    {GET "\r\n", HTTP_MALFORMED},
};

TEST_EACH(trailers_are_fields_with_strict_line_ends, trailers)
{
    struct slice input = slice_of(trailers[_i].bytes);
    struct http_parsed parsed;
    ck_assert_int_eq(http_parse_trailers(&input, &parsed), trailers[_i].status);
}
