#include "http/grpc.h"
#include "http/h1/write.h"
#include "http/h2/block.h"
#include "http/h2/frame_meter.h"
#include "http/h2/stream_ids.h"
#include "messages.h"

#define SEEDS 20
#define GET ":method=GET|:scheme=https|:authority=a|:path=/"

static struct text block;
static struct text cookies;
static struct http_parsed parsed;

/* Fills the header block from "name=value|name=value". */
static void fill_block(const char *fields)
{
    text_clear(&block);
    for (struct slice rest = slice_of(fields); rest.length > 0;) {
        struct slice value = slice_split(&rest, '|');
        struct slice name = slice_split(&value, '=');
        http_block_add(&block, name, value);
    }
}

static enum http_parse_status parse_block(enum http_block_role role)
{
    http_block_end(&block);
    struct slice rest = text_slice(&block);
    enum http_parse_status status = http_block_parse(&rest, role, &parsed, &cookies);
    HOLDS(status != HTTP_COMPLETE || rest.length == 0);
    return status;
}

static const struct {
    enum http_block_role role;
    const char *fields;
    const char *kept; /* NULL if it is malformed */
} blocks[] = {
    {BLOCK_OF_REQUEST, GET "|x=1|te=trailers", "host=a;x=1;"},
    {BLOCK_OF_REQUEST, GET "|host=A", "host=A;"},
    {BLOCK_OF_REQUEST, GET "|cookie=a=1|x=|cookie=b|cookie=c", "host=a;cookie=a=1; b; c;x=;"},
    {BLOCK_OF_REQUEST, GET "|cookie=|cookie=a|cookie=|cookie=b|cookie=", "host=a;cookie=a; b;"},
    {BLOCK_OF_REQUEST, ":method=OPTIONS|:scheme=http|:path=*|host=a", "host=a;"},
    {BLOCK_OF_REQUEST, ":method=GET|:scheme=http|:path=*|host=a", NULL},
    {BLOCK_OF_REQUEST, ":method=GET|:scheme=http|:path=/", NULL},
    {BLOCK_OF_REQUEST, GET "|host=b", NULL},
    {BLOCK_OF_REQUEST, GET "|host=a|host=a", NULL},
    {BLOCK_OF_REQUEST, GET "#top", NULL},
    {BLOCK_OF_REQUEST, GET "|:protocol=websocket", NULL},
    {BLOCK_OF_REQUEST, GET "|content-length=1|content-length=1", NULL},
    {BLOCK_OF_REQUEST, GET "|content-length=+1", NULL},
    {BLOCK_OF_REQUEST, ":method=CONNECT|:authority=a:1", "host=a:1;"},
    {BLOCK_OF_REQUEST, ":method=CONNECT|:authority=a:1|:path=/", NULL},
    {BLOCK_OF_REQUEST, ":method=CONNECT|host=a:1", NULL},
    {BLOCK_OF_REQUEST, ":method=GET|:scheme=http|:authority=|:path=/|host=a", NULL},
    {BLOCK_OF_REQUEST, ":method=GET|:scheme=http|:path=/|host=", NULL},
    {BLOCK_OF_REQUEST, GET "|proxy-authorization=a", "host=a;"},
    {BLOCK_OF_REQUEST, GET "|proxy-connection=close", NULL},
    {BLOCK_OF_REQUEST, GET "|keep-alive=1", NULL},
    {BLOCK_OF_REQUEST, GET "|upgrade=websocket", NULL},
    {BLOCK_OF_REQUEST, GET "|x=1 ", NULL},
    {BLOCK_OF_REQUEST, GET "|x=\t1 |content-type=application/grpc",
     "host=a;x=1;content-type=application/grpc;"},
    {BLOCK_OF_RESPONSE, ":status=200|x= 1 |y= ", "x=1;y=;"},
    {BLOCK_OF_RESPONSE, ":status=200|:status=200", NULL},
    {BLOCK_OF_RESPONSE, ":status=200|:path=/", NULL},
    {BLOCK_OF_RESPONSE, ":status=0200", NULL},
    {BLOCK_OF_RESPONSE_TRAILERS, ":status=200", NULL},
    {BLOCK_OF_RESPONSE, ":status=200|cookie=a|cookie=b", "cookie=a;cookie=b;"},
    {BLOCK_OF_RESPONSE, ":status=101", NULL},
    {BLOCK_OF_RESPONSE, ":status=1000", NULL},
    {BLOCK_OF_RESPONSE, "x=1", NULL},
    {BLOCK_OF_RESPONSE_TRAILERS, "sum=1|content-length=1|host=b", "sum=1;"},
    {BLOCK_OF_RESPONSE_TRAILERS, "sum=1\r\n\r\nGET /", NULL},
};

TEST_EACH(a_block_is_read_into_the_shared_form, blocks)
{
    fill_block(blocks[_i].fields);
    ck_assert_int_eq(parse_block(blocks[_i].role),
                     blocks[_i].kept ? HTTP_COMPLETE : HTTP_MALFORMED);
    HOLDS((parsed.head.fault.rule == NULL) == (blocks[_i].kept != NULL));
    if (!blocks[_i].kept)
        return;
    struct text kept = {0};
    describe_fields(&parsed.head, &kept);
    ck_assert_str_eq(text_string(&kept), blocks[_i].kept);
    text_free(&kept);
}

TEST_TIMES(a_block_holds_only_so_many_fields, 2)
{
    fill_block(GET);
    for (int i = 0; i < HTTP_MAX_FIELDS + _i; i++)
        http_block_add(&block, slice_of("x"), slice_of("y"));
    ck_assert_int_eq(parse_block(BLOCK_OF_REQUEST), _i ? HTTP_HEAD_TOO_LARGE : HTTP_COMPLETE);
}

static void assert_same_in_http1(const struct http_head *head)
{
    struct text wire = {0};
    struct http_parsed again;
    http_write_head(head, BODY_NONE, NULL, &wire);
    const struct http_head *read = parse_head(text_string(&wire), &again);
    HOLDS(slice_equal(read->method, head->method) && slice_equal(read->target, head->target));
    HOLDS(read->fields.count == head->fields.count && read->framing == BODY_NONE);
    text_free(&wire);
}

TEST_TIMES(whatever_request_is_let_through_is_the_same_request_in_http1, SEEDS)
{
    static const char harmful[] = "\r\n\0 \t:/#@\x7f\xff";
    struct random random = {_i};
    for (int round = 0; round < 500; round++) {
        fill_block(GET "path|name=value|cookie=a=1|cookie=b=2|proxy-authorization=a");
        for (int damage = 0; damage <= round % 2; damage++) {
            char *byte = &block.data[random_below(&random, block.length)];
            *byte = ONE_OF(&random, harmful);
        }
        http_block_end(&block);
        struct slice rest = text_slice(&block);
        if (http_block_parse(&rest, BLOCK_OF_REQUEST, &parsed, &cookies) == HTTP_COMPLETE)
            assert_same_in_http1(&parsed.head);
    }
}

enum {
    DATA = 0,
    HEADERS = 1,
    PING = 6,
    CONTINUATION = 9
};

static void add_frame(struct text *out, char type, size_t length)
{
    char head[FRAME_HEAD_SIZE] = {0, (char)(length >> 8), (char)length, type};
    text_add(out, (struct slice){head, sizeof head});
    text_add_repeated(out, 0, length);
}

static unsigned count_passing(struct frame_meter *meter, char type, size_t length, nanos now)
{
    struct text frame = {0};
    add_frame(&frame, type, length);
    unsigned count = 0;
    while (count < 2 * MAX_FRAME_CREDIT && frame_meter_check(meter, text_slice(&frame), now))
        count++;
    text_free(&frame);
    return count;
}

TEST(frames_without_a_message_are_earned_by_time_and_never_saved_up)
{
    struct frame_meter meter = frame_meter_start(false, 0);
    ck_assert_uint_eq(count_passing(&meter, DATA, 1, 0), 2L * MAX_FRAME_CREDIT);
    ck_assert_uint_eq(count_passing(&meter, HEADERS, 0, HOUR), MAX_FRAME_CREDIT);
    ck_assert_uint_eq(count_passing(&meter, DATA, 0, HOUR + SECOND), 200 - 1);
    frame_meter_credit(&meter, 1 + 3);
    ck_assert_uint_eq(count_passing(&meter, HEADERS, 0, HOUR + SECOND), 3);
    ck_assert_uint_eq(count_passing(&meter, CONTINUATION, 1, DAY), 8);
}

TEST(data_earns_pings_and_nothing_else)
{
    struct frame_meter meter = frame_meter_start(false, 0);
    meter.credit = 10;
    ck_assert_uint_eq(count_passing(&meter, DATA, 1, 0), 2L * MAX_FRAME_CREDIT);
    struct frame_meter same = meter;
    ck_assert_uint_eq(count_passing(&meter, HEADERS, 0, 0), 10);
    ck_assert_uint_eq(count_passing(&same, PING, 8, 0), MAX_FRAME_CREDIT + 10);
}

TEST_TIMES(the_meter_counts_the_same_however_bytes_arrive, SEEDS)
{
    struct random random = {_i};
    struct text wire = {0};
    text_add_repeated(&wire, 'P', _i % 2 ? 24 : 0);
    for (int i = 0; i < 500; i++)
        add_frame(&wire, i % 2 ? CONTINUATION : HEADERS, random_below(&random, 1 + 30 * _i));
    struct frame_meter meter = frame_meter_start(_i % 2, 0);
    for (struct slice rest = text_slice(&wire); rest.length > 0;) {
        size_t length = random_below(&random, 40);
        length = MIN(length, rest.length);
        HOLDS(frame_meter_check(&meter, (struct slice){rest.data, length}, 0));
        rest = slice_from(rest, length);
    }
    ck_assert_uint_eq(count_passing(&meter, PING, 8, 0), MAX_FRAME_CREDIT - 250);
    text_free(&wire);
}

static const struct {
    const char *fields;
    bool is_grpc;
    enum grpc_status status;
} calls[] = {
    {"content-type=application/grpc|grpc-status=0", true, GRPC_OK},
    {"content-type=Application/GRPC+proto|grpc-status=16", true, GRPC_UNAUTHENTICATED},
    {"content-type=application/grpc;a=b|grpc-status=17", true, GRPC_UNKNOWN},
    {"content-type=application/grpc-web|grpc-status=-1", false, GRPC_UNKNOWN},
    {"content-type=application/grp|grpc-status=", false, GRPC_UNKNOWN},
    {"x=application/grpc", false, GRPC_NO_STATUS},
};

TEST_EACH(grpc_is_known_by_its_type_and_its_status, calls)
{
    fill_block(calls[_i].fields);
    ck_assert_int_eq(parse_block(BLOCK_OF_RESPONSE_TRAILERS), HTTP_COMPLETE);
    ck_assert_int_eq(grpc_has_content_type(&parsed.head), calls[_i].is_grpc);
    ck_assert_int_eq(grpc_status_in(&parsed.head), calls[_i].status);
}

static const struct {
    const char *text;
    nanos timeout;
} timeouts[] = {
    {"0n", 0},          {"7u", 7 * MICROSECOND}, {"7m", 7 * MILLISECOND}, {"7S", 7 * SECOND},
    {"7M", 7 * MINUTE}, {"7H", 7 * HOUR},        {"99999999H", FOREVER},  {"", FOREVER},
    {"S", FOREVER},     {"77", FOREVER},         {"7s", FOREVER},         {"-7S", FOREVER},
};

TEST_EACH(a_grpc_timeout_is_read, timeouts)
{
    ck_assert_int_eq(grpc_timeout_parse(slice_of(timeouts[_i].text)), timeouts[_i].timeout);
}

TEST(a_grpc_timeout_is_written_in_eight_digits_and_never_shorter)
{
    struct random random = {1};
    for (int round = 0; round < 20000; round++) {
        nanos timeout = 1 + (nanos)(random_below_wide(&random, 365 * DAY) >> round % 56);
        struct grpc_timeout text = grpc_timeout_format(timeout);
        nanos read = grpc_timeout_parse(slice_of(text.string));
        HOLDS(strlen(text.string) <= 9 && read >= timeout && read - timeout <= timeout / 99999);
    }
    ASSERT_SLICE(slice_of(grpc_timeout_format(-SECOND).string), "1n");
}

static const struct {
    const char *value;
    bool is_base64;
} binary_values[] = {
    {"", true},      {"AA", true},     {"AA==", true},   {"/+8", true},
    {"////", true},  {"A", false},     {"AB", false},    {"AAB", false},
    {"A!AA", false}, {"AA AA", false}, {"AA===", false},
};

TEST_EACH(binary_metadata_is_canonical_base64, binary_values)
{
    HOLDS(grpc_is_base64(slice_of(binary_values[_i].value)) == binary_values[_i].is_base64);
}

static void accept_stream(struct stream_ids *ids, int32_t id)
{
    stream_ids_add(ids, id);
    ids->accepted = id;
}

TEST(only_the_trailers_of_a_stream_that_was_cut_may_come_late)
{
    struct stream_ids ids = {0};
    accept_stream(&ids, 1);
    accept_stream(&ids, 5);
    accept_stream(&ids, 7);
    HOLDS(!stream_ids_allow_late(&ids, 5, true));
    stream_ids_set_aborted(&ids, 5);
    HOLDS(stream_ids_allow_late(&ids, 5, true) && !stream_ids_allow_late(&ids, 5, false));
    HOLDS(!stream_ids_allow_late(&ids, 3, true) && !stream_ids_allow_late(&ids, 7, true));
}

TEST(the_trailers_of_a_stream_that_was_refused_may_come_late)
{
    struct stream_ids ids = {0};
    stream_ids_add(&ids, 1);
    HOLDS(stream_ids_allow_late(&ids, 1, true));
    accept_stream(&ids, 3);
    HOLDS(stream_ids_allow_late(&ids, 1, true));
}
