#include <math.h>

#include "messages.h"
#include "upstream/health/check.h"

/* Frames on stream 1, with fields as HPACK's literals. */
#define SETTINGS "\0\0\0\4\0\0\0\0\0"
#define HEAD(length, fields) "\0\0" length "\1\4\0\0\0\1" fields
#define LAST_HEAD(length, fields) "\0\0" length "\1\5\0\0\0\1" fields
#define DATA(length, bytes) "\0\0" length "\0\0\0\0\0\1" bytes
#define LAST_DATA(length, bytes) "\0\0" length "\0\1\0\0\0\1" bytes
#define RESET "\0\0\4\3\0\0\0\0\1\0\0\0\2"
#define GOAWAY "\0\0\10\7\0\0\0\0\0\0\0\0\0\0\0\0\0"
#define OK HEAD("\1", "\x88")
#define GRPC_STATUS(digit) "\0\13grpc-status\1" digit
#define REPLY(state) OK DATA("\7", "\0\0\0\0\2\10" state) LAST_HEAD("\17", GRPC_STATUS("0"))

static const struct health_config health = {
    .path = "/", .status = {&(struct status_range){200, 299}, 1}, .load.kind = LOAD_BODY};

static const struct {
    const struct check_kind *kind;
    struct slice bytes;
    bool passes;
    const char *reason;
} answers[] = {
    {&grpc_check, BYTES(SETTINGS REPLY("\1")), true, "SERVING"},
    {&grpc_check, BYTES(SETTINGS REPLY("\2")), false, "NOT_SERVING"},
    {&grpc_check, BYTES(SETTINGS REPLY("\77")), false, "UNKNOWN"},
    {&grpc_check, BYTES(SETTINGS LAST_HEAD("\20", "\x88" GRPC_STATUS("5"))), false,
     "grpc-status 5"},
    {&grpc_check, BYTES(SETTINGS LAST_HEAD("\20", "\x88" GRPC_STATUS("0"))), false, "no message"},
    {&grpc_check, BYTES(SETTINGS OK LAST_DATA("\7", "\0\0\0\0\2\10\1")), false, "not a gRPC"},
    {&grpc_check, BYTES(SETTINGS OK RESET), false, NO_HTTP2_RESPONSE},
    {&grpc_check, BYTES(SETTINGS HEAD("\24", "\10\003103" GRPC_STATUS("5")) REPLY("\1")), true,
     "SERVING"},
    {&http2_check, BYTES(SETTINGS OK DATA("\2", "0.") LAST_DATA("\1", "5")), true, "status 200"},
    {&http2_check, BYTES(SETTINGS LAST_HEAD("\1", "\x8e")), false, "status 500"},
    {&http2_check, BYTES(SETTINGS OK DATA("\1", "0") RESET), false, NO_HTTP2_RESPONSE},
    {&http2_check, BYTES(SETTINGS GOAWAY), false, NO_HTTP2_RESPONSE},
};

TEST_EACH(an_http2_answer_is_judged_once_it_is_whole_and_fails_if_it_is_cut, answers)
{
    const struct check_kind *kind = answers[_i].kind;
    struct slice bytes = answers[_i].bytes;
    struct check_outcome finding = {.load = NAN};
    for (size_t length = 0; length < bytes.length; length++) {
        struct slice prefix = {bytes.data, length};
        HOLDS(!kind->evaluate(&health, prefix, false, &finding));
        HOLDS(kind->evaluate(&health, prefix, true, &finding));
        HOLDS(!finding.passed && isnan(finding.load));
    }
    ck_assert(kind->evaluate(&health, bytes, false, &finding));
    ck_assert_int_eq(finding.passed, answers[_i].passes);
    ck_assert_msg(strstr(finding.reason, answers[_i].reason), "%s", finding.reason);
    ck_assert(kind == &http2_check && finding.passed ? finding.load == 0.5 : isnan(finding.load));
}

TEST(a_body_too_long_for_a_load_passes_as_in_http1)
{
    struct text bytes = {0};
    struct check_outcome finding = {.load = NAN};
    text_add(&bytes, (struct slice)BYTES(SETTINGS OK));
    for (int i = 0; i < 5; i++) {
        text_add(&bytes, (struct slice)BYTES("\0\x40\0\0\0\0\0\0\1"));
        text_add_repeated(&bytes, 'x', 0x4000);
    }
    ck_assert(http2_check.evaluate(&health, text_slice(&bytes), false, &finding));
    ck_assert(finding.passed && isnan(finding.load));
    text_free(&bytes);
}

TEST(the_grpc_check_names_its_service_in_its_message)
{
    const struct health_config named = {.host = "a", .service = "shop"};
    struct slice last = BYTES(LAST_DATA("\14", "\0\0\0\0\7\12\x84\0shop"));
    struct text out = {0};
    grpc_check.write_request(&named, &(struct backend_config){0}, &out);
    ck_assert(!out.failed && slice_starts_with(text_slice(&out), "PRI * HTTP/2.0"));
    ck_assert_mem_eq(out.data + out.length - last.length, last.data, last.length);
    text_free(&out);
}
