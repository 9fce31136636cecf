/* The gRPC check: calls grpc.health.v1.Health/Check, and passes if the answer is SERVING. */
#include <math.h>

#include "http/grpc.h"
#include "upstream/health/check.h"
#include "upstream/pool/load_report.h"

#define MESSAGE_HEAD_SIZE 5

/* Protocol buffers: the first field of each message, as a string and as a number. */
#define SERVICE_TAG 0x0a
#define STATUS_TAG 0x08

static void make_request(const struct health_config *health, struct piece *request,
                         struct arena *arena)
{
    struct slice service = slice_of(health->service ? health->service : "");
    char tag[] = {SERVICE_TAG, (char)(service.length | 0x80), (char)(service.length >> 7)};
    size_t tag_size = service.length > 0 ? sizeof tag : 0;
    size_t length = tag_size + service.length;
    char head[MESSAGE_HEAD_SIZE] = {0, 0, 0, (char)(length >> 8), (char)length};
    request->data = ARENA_JOIN(arena, {head, sizeof head}, {tag, tag_size}, service);
    *request->head = (struct http_head){.method = SLICE("POST"),
                                        .target = SLICE("/grpc.health.v1.Health/Check"),
                                        .accepts_trailers = true,
                                        .framing = BODY_CHUNKED};
    http_head_append(request->head, "Content-Type", slice_of("application/grpc"), arena);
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

static bool evaluate(const struct health_config *health, const struct check_response *response,
                     struct check_outcome *outcome)
{
    if (response->end != CHANNEL_PIECE)
        return response->end != CHANNEL_BLOCKED && check_finish(outcome, false, NO_HTTP2_RESPONSE);
    enum grpc_status status = grpc_status_in(response->head);
    if (status == GRPC_NO_STATUS && response->trailers)
        status = grpc_status_in(response->trailers);
    if (response->head->status != 200 || status == GRPC_NO_STATUS)
        return check_finish(outcome, false, "status %u, which is not a gRPC answer",
                            response->head->status);
    outcome->load = load_take_from_head(&health->load, response->head);
    if (isnan(outcome->load) && response->trailers)
        outcome->load = load_take_from_head(&health->load, response->trailers);
    if (status == GRPC_UNIMPLEMENTED)
        return check_finish(outcome, false, "grpc-status 12: it lacks the standard health service");
    if (status != GRPC_OK)
        return check_finish(outcome, false, "grpc-status %d", status);
    return evaluate_message(text_slice(&response->body), outcome);
}

const struct check_kind grpc_check = {
    .make_request = make_request, .evaluate_response = evaluate, .needs_http2 = true};
