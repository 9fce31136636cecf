/* Reads the response to an upstream request, and reports what it shows about the backend. */
#include <math.h>
#include <stdio.h>

#include "http/date.h"
#include "http/grpc.h"
#include "upstream/attempt.h"
#include "upstream/conn_auth.h"
#include "upstream/hedge.h"
#include "upstream/pool/load.h"
#include "upstream/pool/load_report.h"
#include "upstream/sticky.h"

static struct arena *arena_of(const struct upstream_request *upstream)
{
    return upstream->message->request.arena;
}

static void handle_read_error(struct upstream_request *upstream, enum channel_status status,
                              struct http_fault fault)
{
    if (status == CHANNEL_REFUSED) {
        attempt_refused(upstream);
        return;
    }
    bool is_malformed = status != CHANNEL_CLOSED && status != CHANNEL_TRUNCATED;
    if (is_malformed) {
        const struct backend_state *backend = upstream->dial.selection.lease.endpoint->backend;
        upstream->detail =
            ARENA_JOIN(arena_of(upstream), slice_of(http_fault_describe(fault).string));
        fault_log_response(&upstream->dial.context->response_faults, upstream_now(upstream),
                           backend->pool->record.name, backend->record.name, fault);
    }
    upstream->attempt.has_heard |= status != CHANNEL_CLOSED;
    attempt_fail(upstream, is_malformed ? ABORTED_BAD_RESPONSE : ABORTED_BACKEND_RESET);
}

/* Says what is wrong with a 101 response, or returns NULL. Once the connection is a tunnel nothing
 * is checked any more, so a switch is allowed only where the client asked for one. */
static const char *check_upgrade(const struct request_message *message,
                                 const struct http_head *response)
{
    if (message->head.upgrade.length == 0)
        return "the status is 101, but the request asked for no upgrade";
    if (response->upgrade.length == 0)
        return "the status is 101, but it names no protocol that can be tunnelled";
    return message->body.is_complete ? NULL : "the status is 101 before the end of the request";
}

/* A proxy must add a Date to a response that has none (RFC 9110, 6.6.1). */
static void add_missing_date(struct http_head *response, struct arena *arena)
{
    if (response->status < 200 || (response->kinds & KIND(FIELD_DATE)) ||
        !http_head_reserve(response, 1, arena))
        return;
    struct slice date = ARENA_JOIN(arena, slice_of(http_date_format(time(NULL)).string));
    http_head_add(response, (struct http_field){SLICE("Date"), date, .kind = FIELD_DATE});
}

static void handle_auth_challenge(struct upstream_request *upstream)
{
    const struct request_message *message = upstream->message;
    struct attempt *attempt = &upstream->attempt;
    upstream->uses_conn_auth = true;

    /* The backend is pinned at once, because an HTTP/2 client may answer the challenge before this
     * response has ended. */
    struct private_conns *conns = private_conns_get(upstream->private_conns);
    if (conns)
        private_conns_pin(conns, upstream->dial.selection.lease.endpoint);

    /* The client must answer on the same connection, so its upload is read to the end. But a client
     * that awaits 100 Continue may or may not send its body, so that connection has to close. */
    attempt->needs_whole_request = attempt->protocol->stays_open &&
                                   attempt->protocol->stays_open(attempt) &&
                                   !message->head.is_http2 && !message->body.awaits_continue;
}

static void record_load(struct upstream_request *upstream, const struct health_config *health,
                        struct http_head *fields)
{
    double load = load_take_from_head(&health->load, fields);
    if (!isnan(load))
        load_record_in_band(upstream->dial.selection.lease.endpoint, health, load,
                            upstream_now(upstream));
}

static const struct health_config *copy_load_settings(const struct health_config *health,
                                                      struct arena *arena)
{
    struct health_config *copy = arena_take(arena, sizeof *copy);
    const char *name = arena_copy(arena, slice_of(health->load.name));
    if (!copy || !name)
        return NULL;
    *copy = (struct health_config){.interval = health->interval,
                                   .timeout = health->timeout,
                                   .load = {health->load.kind, name}};
    return copy;
}

static void record_load_of_head(struct upstream_request *upstream, struct http_head *response)
{
    const struct health_config *health = &dial_pool(&upstream->dial)->config->health;
    if (health->load.kind != LOAD_HEADER && health->load.kind != LOAD_ORCA)
        return;
    record_load(upstream, health, response);
    if (upstream->message->is_grpc)
        upstream->settings.load = copy_load_settings(health, arena_of(upstream));
}

static void report_status(struct upstream_request *upstream, const struct http_head *response)
{
    static const char *const gateway_errors[] = {"status 502", "status 503", "status 504"};
    struct dial *dial = &upstream->dial;
    unsigned status = response->status;
    attempt_note_unfinished_upload(upstream);
    dial->try.progress = TRY_ANSWERED;
    dial->try.status = status;
    dial->try.answered_at = dial_now(dial);
    dial_count(dial, status_class_counter(BACKEND_1XX, status));
    if (status < 502 || status > 504)
        lease_record_answer(&dial->selection.lease, dial_now(dial));

    /* The outcome of a gRPC call is its status, which comes last. But an ejected backend that is on
     * trial should not have to wait for the end of a long stream to be let back in. */
    if (upstream->message->is_grpc && status == 200 &&
        (!dial->selection.lease.is_trial || grpc_status_in(response) != GRPC_NO_STATUS)) {
        upstream->attempt.owes_outcome = true;
        upstream->attempt.latency = dial_now(dial) - dial->try.started_at;
    } else if (status >= 502 && status <= 504) {
        dial_report_failure(dial, FAILED_GATEWAY_ERROR, gateway_errors[status - 502]);
    } else if (status >= 500) {
        char failure[32];
        snprintf(failure, sizeof failure, "status %u", status);
        dial_report_outcome(dial, OUTCOME_APP_ERROR, dial_now(dial) - dial->try.started_at,
                            failure);
    } else {
        dial_report_response(dial, OUTCOME_SERVED);
    }
}

/* Returns false if the request is being sent again instead. */
static bool accept_final_head(struct upstream_request *upstream, struct piece *piece)
{
    struct http_head *response = piece->head;
    add_missing_date(response, arena_of(upstream));
    if (conn_auth_is_challenge(response))
        handle_auth_challenge(upstream);
    /* Some servers send 408 as they close an idle connection. */
    if (response->status == 408 && attempt_resend_if_crossed(upstream))
        return false;

    record_load_of_head(upstream, response);
    report_status(upstream, response);
    if (upstream->hedge && hedge_may_do_better(upstream, response->status) &&
        hedge_take_over(upstream))
        return false;
    if (attempt_retry_on_status(upstream, response->status))
        return false;

    upstream->status = response->status;
    upstream->body_left = response->framing == BODY_SIZED  ? response->content_length
                          : response->framing == BODY_NONE ? 0
                                                           : UINT64_MAX;
    if (upstream->hedge)
        hedge_end(upstream);
    request_body_drop(&upstream->message->body);
    piece->awaits_request = upstream->attempt.needs_whole_request;
    return true;
}

/* Only a status that no caller can bring about counts against the backend. */
static enum lease_outcome outcome_of(enum grpc_status status)
{
    if (status == GRPC_UNAVAILABLE)
        return OUTCOME_FAILED;
    return status == GRPC_UNKNOWN || status == GRPC_INTERNAL || status == GRPC_DATA_LOSS
               ? OUTCOME_APP_ERROR
               : OUTCOME_SERVED;
}

static void report_grpc_status(struct upstream_request *upstream, const struct piece *piece)
{
    if (piece->trailers && upstream->settings.load)
        record_load(upstream, upstream->settings.load, piece->trailers);

    enum grpc_status status = grpc_status_in(piece->trailers);
    if (status == GRPC_NO_STATUS)
        status = grpc_status_in(piece->head);
    if (status == GRPC_NO_STATUS || upstream->has_grpc_status)
        return;

    enum lease_outcome outcome = outcome_of(status);
    upstream->has_grpc_status = true;
    dial_count(&upstream->dial, status == GRPC_OK           ? BACKEND_GRPC_OK
                                : outcome == OUTCOME_SERVED ? BACKEND_GRPC_DECLINED
                                                            : BACKEND_GRPC_FAILED);
    char failure[48] = "";
    if (outcome != OUTCOME_SERVED) {
        snprintf(failure, sizeof failure, "grpc-status %d (%s)", status,
                 listener_counters.items[LISTENER_GRPC_OK + status].cause);
        dial_note_error(&upstream->dial, failure);
    }
    attempt_report_deferred(upstream, outcome, failure);
}

/* Returns whether the piece is one for the owner. */
static bool read_piece(struct upstream_request *upstream, struct piece *piece)
{
    enum channel_status status = channel_read(upstream->attempt.channel, piece);
    dial_add(&upstream->dial, BACKEND_BYTES_IN, piece->wire_size);
    if (status == CHANNEL_PIECE && piece->head && piece->head->status == 101) {
        piece->fault =
            (struct http_fault){check_upgrade(upstream->message, piece->head), SLICE("Upgrade")};
        status = piece->fault.rule ? CHANNEL_MALFORMED : status;
    }
    if (status != CHANNEL_PIECE) {
        if (status != CHANNEL_BLOCKED)
            handle_read_error(upstream, status, piece->fault);
        return false;
    }

    upstream->attempt.has_heard = true;
    return !piece_has_final_head(piece) || accept_final_head(upstream, piece);
}

static bool can_read(const struct upstream_request *upstream)
{
    return upstream->attempt.is_sent && upstream->end_reason == NOT_ENDED &&
           !upstream->has_whole_response;
}

/* A client may send its next request as soon as it has the last byte of this response, and that
 * request may reach another worker. So the backend's slot is freed before that byte goes out. */
static void vacate_before_end(struct upstream_request *upstream, size_t size)
{
    upstream->body_left -= MIN(upstream->body_left, size);
    bool has_all = upstream->body_left == 0 && upstream->status >= 200 &&
                   upstream_request_is_written(upstream);
    if (has_all || upstream->end_reason == COMPLETED_PROXIED)
        lease_vacate(&upstream->dial.selection.lease, upstream_now(upstream));
}

static bool read_attempt(struct upstream_request *upstream, struct piece *piece)
{
    if (!can_read(upstream))
        return false;
    if (!read_piece(upstream, piece)) {
        if (upstream->attempt.is_sent)
            return false;
        /* A retry has begun. If it is sent at once, the owner needs a turn to write more body. */
        upstream_request_advance(upstream);
        upstream_request_yield(upstream);
        return false;
    }

    if (upstream->message->is_grpc)
        report_grpc_status(upstream, piece);
    upstream->has_progressed = true;
    upstream->has_whole_response = piece->is_last;
    attempt_check_completion(upstream);
    if (upstream->dial.selection.lease.is_capped)
        vacate_before_end(upstream, piece->data.length);
    return true;
}

bool upstream_request_read(struct upstream_request *upstream, struct piece *piece)
{
    return read_attempt(upstream, piece) || (upstream->hedge && hedge_read(upstream, piece));
}

void upstream_request_set_cookie(const struct upstream_request *upstream,
                                 struct http_head *response)
{
    sticky_set_cookie(&upstream->choice, &upstream->dial, response);
}

size_t upstream_request_splice_to(struct upstream_request *upstream, struct channel *client,
                                  bool leaves_last)
{
    if (upstream->status == 0 || !can_read(upstream))
        return 0;
    size_t size = channel_splice(upstream->attempt.channel, client,
                                 leaves_last || upstream->dial.selection.lease.is_capped);
    if (size > 0) {
        upstream->body_left -= MIN(upstream->body_left, size);
        dial_add(&upstream->dial, BACKEND_BYTES_IN, size);
        upstream->has_progressed = true;
    }
    return size;
}
