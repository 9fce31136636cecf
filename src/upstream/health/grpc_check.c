/* A call of grpc.health.v1.Health/Check, which passes if the answer is SERVING. */
#include "http/grpc.h"
#include "http/h1/parse.h"
#include "upstream/health/check.h"
#include "upstream/health/http2_codec.h"
#include "upstream/pool/load_report.h"

#define MESSAGE_HEAD_SIZE 5

/* Protocol buffers: the first field of each message, as a string and as a number. */
#define SERVICE_TAG 0x0a
#define STATUS_TAG 0x08

static void write_message(struct slice service, struct text *out)
{
    char tag[] = {SERVICE_TAG, (char)(service.length | 0x80), (char)(service.length >> 7)};
    size_t length = service.length > 0 ? sizeof tag + service.length : 0;
    char head[MESSAGE_HEAD_SIZE] = {0, 0, 0, (char)(length >> 8), (char)length};
    text_add(out, (struct slice){head, sizeof head});
    text_add(out, (struct slice){tag, service.length > 0 ? sizeof tag : 0});
    text_add(out, service);
}

static void write_request(const struct health_config *health, const struct backend_config *backend,
                          struct text *out)
{
    struct text plain = {0};
    struct text message = {0};
    struct http_parsed parsed;
    text_add_string(&plain, "POST /grpc.health.v1.Health/Check HTTP/1.1\r\n"
                            "Content-Type: application/grpc\r\nTE: trailers\r\n");
    check_write_fields(health, backend, &plain);
    write_message(slice_of(health->service ? health->service : ""), &message);
    struct slice rest = text_slice(&plain);
    if (!message.failed && http_parse_request(&rest, &parsed) == HTTP_COMPLETE)
        h2_check_write_request(&parsed.head, health->tls.client != NULL, text_slice(&message), out);
    else
        out->failed = true;
    text_free(&plain);
    text_free(&message);
}

static bool evaluate_message(struct slice body, struct check_outcome *outcome)
{
    static const char *const states[] = {"UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"};
    if (body.length < MESSAGE_HEAD_SIZE || body.data[0] != 0)
        return check_finish(outcome, false, "the answer has no message, or a compressed one");
    body = slice_from(body, MESSAGE_HEAD_SIZE);
    unsigned char state = body.length >= 2 && body.data[0] == STATUS_TAG ? body.data[1] : 0;
    return check_finish(outcome, state == 1, "%s", states[state < LENGTH_OF(states) ? state : 0]);
}

static bool evaluate_complete(const struct health_config *health,
                              struct h2_check_response *response, struct check_outcome *outcome)
{
    struct http_parsed parsed;
    text_add_string(&response->fields, "\r\n");
    struct slice fields = text_slice(&response->fields);
    enum grpc_status status = http_parse_trailers(&fields, &parsed) == HTTP_COMPLETE
                                  ? grpc_status_in(&parsed.head)
                                  : GRPC_NO_STATUS;
    if (response->status != 200 || status == GRPC_NO_STATUS)
        return check_finish(outcome, false, "status %u, which is not a gRPC answer",
                            response->status);
    outcome->load = load_take_from_head(&health->load, &parsed.head);
    if (status == GRPC_UNIMPLEMENTED)
        return check_finish(outcome, false, "grpc-status 12: it lacks the standard health service");
    if (status != GRPC_OK)
        return check_finish(outcome, false, "grpc-status %d", status);
    return evaluate_message(text_slice(&response->body), outcome);
}

static bool evaluate(const struct health_config *health, struct slice bytes, bool is_final,
                     struct check_outcome *outcome)
{
    struct h2_check_response response = h2_check_read_response(bytes);
    bool is_decided = response.is_complete ? evaluate_complete(health, &response, outcome)
                                           : (is_final || response.is_broken) &&
                                                 check_finish(outcome, false, NO_HTTP2_RESPONSE);
    h2_check_response_free(&response);
    return is_decided;
}

const struct check_kind grpc_check = {write_request, evaluate, .speaks_http2 = true};
