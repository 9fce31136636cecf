/* What sets a gRPC call apart: its deadline, and a status that comes last. */
#include <stdio.h>

#include "proxy/http/exchange/state.h"

void grpc_call_recognise(struct exchange *exchange)
{
    exchange->is_grpc =
        slice_is(exchange->head.method, "POST") && grpc_has_content_type(&exchange->head);
    if (exchange->is_grpc)
        exchange->grpc.deadline =
            deadline_after(exchange->started_at,
                           grpc_timeout_parse(http_head_value(&exchange->head, "grpc-timeout")));
}

void grpc_call_pass_deadline(struct exchange *exchange)
{
    struct grpc_timeout left =
        grpc_timeout_format(exchange->grpc.deadline - worker_now(exchange_worker(exchange)));
    struct slice kept = ARENA_JOIN(&exchange->arena, slice_of(left.string));
    ARRAY_EACH (field, exchange->head.fields) {
        if (kept.length > 0 && slice_is_any_case(field->name, "grpc-timeout"))
            field->value = kept;
    }
}

static void count_status(struct exchange *exchange, enum grpc_status status)
{
    exchange->grpc.status = status;
    session_count(exchange_session(exchange), LISTENER_GRPC_OK + status, 1);
}

/* Only a status that no caller can bring about speaks against the backend. */
static enum lease_outcome outcome_of(enum grpc_status status)
{
    if (status == GRPC_UNAVAILABLE)
        return OUTCOME_FAILED;
    return status == GRPC_UNKNOWN || status == GRPC_INTERNAL || status == GRPC_DATA_LOSS
               ? OUTCOME_APP_ERROR
               : OUTCOME_SERVED;
}

static void answer_lease(struct exchange *exchange, enum lease_outcome outcome, const char *words)
{
    if (exchange->attempt.owes_answer)
        dial_report_outcome(&exchange->dial, outcome, exchange->attempt.latency, words);
    exchange->attempt.owes_answer = false;
}

/* A backend on trial cannot wait for the end of a stream to be let back. */
bool grpc_call_defers_answer(struct exchange *exchange, const struct http_head *response)
{
    struct dial *dial = &exchange->dial;
    exchange->attempt.latency = worker_now(exchange_worker(exchange)) - dial->granted_at;
    exchange->attempt.owes_answer =
        response->status == 200 &&
        (!dial->selection.lease.is_trial || grpc_status_in(response) != GRPC_NO_STATUS);
    return exchange->attempt.owes_answer;
}

void grpc_call_note_piece(struct exchange *exchange, const struct piece *piece)
{
    if (piece->trailers)
        response_judge_trailers(exchange, piece->trailers);
    enum grpc_status status = grpc_status_in(piece->trailers);
    if (status == GRPC_NO_STATUS)
        status = grpc_status_in(piece->head);
    if (status == GRPC_NO_STATUS || exchange->grpc.status != GRPC_NO_STATUS)
        return;
    enum lease_outcome outcome = outcome_of(status);
    count_status(exchange, status);
    lease_count(&exchange->dial.selection.lease, exchange_worker(exchange)->index,
                status == GRPC_OK           ? BACKEND_GRPC_OK
                : outcome == OUTCOME_SERVED ? BACKEND_GRPC_DECLINED
                                            : BACKEND_GRPC_FAILED,
                1);
    answer_lease(exchange, outcome, "grpc-status 14 (unavailable)");
}

static enum grpc_status status_for(enum end_reason why)
{
    switch (why == REJECTED_CONNECT_TIMEOUT ? 503 : end_reasons[why].status) {
    case 400:
        return GRPC_INTERNAL;
    case 401:
        return GRPC_UNAUTHENTICATED;
    case 403:
        return GRPC_PERMISSION_DENIED;
    case 404:
    case 501:
        return GRPC_UNIMPLEMENTED;
    case 408:
    case 504:
        return GRPC_DEADLINE_EXCEEDED;
    case 413:
    case 414:
    case 429:
    case 431:
        return GRPC_RESOURCE_EXHAUSTED;
    default:
        return GRPC_UNAVAILABLE;
    }
}

/* Trailers alone, or the trailers of a response that has begun. */
static void send_status(struct exchange *exchange)
{
    enum grpc_status status = status_for(exchange->end_reason);
    char number[12];
    snprintf(number, sizeof number, "%d", status);
    struct http_field fields[] = {
        {SLICE("grpc-status"), slice_of(number), .kind = FIELD_OTHER},
        {SLICE("grpc-message"), slice_of(end_reasons[exchange->end_reason].explanation),
         .kind = FIELD_OTHER},
        {SLICE("content-type"), SLICE("application/grpc"), .kind = FIELD_OTHER},
        {SLICE("x-request-id"), exchange->request_id, .kind = FIELD_OTHER},
    };
    struct http_head head = {.fields = {fields, 2}};
    struct piece piece = {.data = SLICE(""), .trailers = &head, .is_last = true};
    if (exchange->status == 0) {
        head = (struct http_head){.status = 200,
                                  .reason = SLICE("OK"),
                                  .framing = BODY_SIZED,
                                  .fields = {fields, LENGTH_OF(fields)}};
        edit_response(exchange, &head);
        piece = (struct piece){&head, SLICE(""), .is_last = true};
    }
    count_status(exchange, status);
    transfer_to_client(exchange, &piece);
}

void grpc_call_finish(struct exchange *exchange)
{
    enum end_reason why = exchange->end_reason;
    answer_lease(exchange, why == ABORTED_BACKEND_RESET ? OUTCOME_APP_ERROR : OUTCOME_SERVED, NULL);
    bool can_tell = exchange->status == 0 ||
                    (exchange->has_open_ended_response && !exchange->response_is_written &&
                     exchange->grpc.status == GRPC_NO_STATUS);
    if (can_tell && exchange_owes_word(exchange))
        send_status(exchange);
}
