#include <math.h>

#include "unit.h"

#include "check_backend.h"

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

static const struct health_config grpc = {.type = HEALTH_GRPC};
static const struct health_config http2 = {.type = HEALTH_HTTP,
                                           .protocol = PROTOCOL_HTTP2,
                                           .path = "/",
                                           .status = {&(struct status_range){200, 299}, 1},
                                           .load.kind = LOAD_BODY};

static const struct {
    const struct health_config *health;
    struct slice bytes;
    bool passes;
    const char *reason;
} answers[] = {
    {&grpc, BYTES(SETTINGS REPLY("\1")), true, "SERVING"},
    {&grpc, BYTES(SETTINGS REPLY("\2")), false, "NOT_SERVING"},
    {&grpc, BYTES(SETTINGS REPLY("\77")), false, "UNKNOWN"},
    {&grpc, BYTES(SETTINGS LAST_HEAD("\20", "\x88" GRPC_STATUS("5"))), false, "grpc-status 5"},
    {&grpc, BYTES(SETTINGS LAST_HEAD("\20", "\x88" GRPC_STATUS("0"))), false, "no message"},
    {&grpc, BYTES(SETTINGS OK LAST_DATA("\7", "\0\0\0\0\2\10\1")), false, "not a gRPC"},
    {&grpc, BYTES(SETTINGS OK RESET), false, NO_HTTP2_RESPONSE},
    {&grpc, BYTES(SETTINGS HEAD("\24", "\10\003103" GRPC_STATUS("5")) REPLY("\1")), true,
     "SERVING"},
    {&http2, BYTES(SETTINGS OK DATA("\2", "0.") LAST_DATA("\1", "5")), true, "status 200"},
    {&http2, BYTES(SETTINGS LAST_HEAD("\1", "\x8e")), false, "status 500"},
    {&http2, BYTES(SETTINGS OK DATA("\1", "0") RESET), false, NO_HTTP2_RESPONSE},
    {&http2, BYTES(SETTINGS GOAWAY), false, NO_HTTP2_RESPONSE},
};

TEST_EACH(an_http2_answer_is_judged_once_it_is_whole_and_fails_if_it_is_cut, answers)
{
    const struct health_config *health = answers[_i].health;
    struct slice bytes = answers[_i].bytes;
    struct check_backend backend;
    for (size_t length = 0; length < bytes.length; length++) {
        backend_open(&backend, health);
        HOLDS(!backend_send(&backend, (struct slice){bytes.data, length}));
        HOLDS(backend_shutdown(&backend));
        HOLDS(!backend.outcome.passed && isnan(backend.outcome.load));
        backend_close(&backend);
    }
    backend_open(&backend, health);
    ck_assert(backend_send(&backend, bytes));
    backend_close(&backend);
    struct check_outcome finding = backend.outcome;
    ck_assert_int_eq(finding.passed, answers[_i].passes);
    ck_assert_msg(strstr(finding.reason, answers[_i].reason), "%s", finding.reason);
    ck_assert(health == &http2 && finding.passed ? finding.load == 0.5 : isnan(finding.load));
}

TEST(a_body_too_long_for_a_load_passes_as_in_http1)
{
    struct text bytes = {0};
    struct check_backend backend;
    text_add(&bytes, (struct slice)BYTES(SETTINGS OK));
    for (int i = 0; i < 5; i++) {
        text_add(&bytes, (struct slice)BYTES("\0\x40\0\0\0\0\0\0\1"));
        text_add_repeated(&bytes, 'x', 0x4000);
    }
    backend_open(&backend, &http2);
    ck_assert(backend_send(&backend, text_slice(&bytes)));
    ck_assert(backend.outcome.passed && isnan(backend.outcome.load));
    backend_close(&backend);
    text_free(&bytes);
}

static const struct {
    struct slice bytes;
    int status;
} resets[] = {
    {BYTES("HTTP/1.1 400 Bad Request\r\n\r\n"), 0},
    {BYTES(SETTINGS), ECONNRESET},
};

/* The backend closes with the request unread, which resets the connection. */
TEST_EACH(a_reset_does_not_hide_that_the_backend_lacks_http2, resets)
{
    struct check_backend backend;
    backend_open(&backend, &http2);
    ck_assert_int_gt(write(backend.fd, resets[_i].bytes.data, resets[_i].bytes.length), 0);
    close(backend.fd);
    conn_fail(backend.check.conn);
    ck_assert_int_eq(check_conn_read(&backend.check, &http2, false, &backend.outcome),
                     resets[_i].status);
    ck_assert_str_eq(backend.outcome.reason, resets[_i].status == 0 ? NO_HTTP2_RESPONSE : "");
    check_conn_close(&backend.check);
}

TEST(the_grpc_check_names_its_service_in_its_message)
{
    const struct health_config named = {.type = HEALTH_GRPC, .host = "a", .service = "shop"};
    struct slice last = BYTES(LAST_DATA("\14", "\0\0\0\0\7\12\x84\0shop"));
    struct check_backend backend;
    char sent[1000];
    backend_open(&backend, &named);
    ssize_t length = read(backend.fd, sent, sizeof sent);
    ck_assert(length > 0 && slice_starts_with((struct slice){sent, length}, "PRI * HTTP/2.0"));
    ck_assert_mem_eq(sent + length - last.length, last.data, last.length);
    backend_close(&backend);
}
