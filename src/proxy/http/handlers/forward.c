/* Getting the request to a backend, and to another when that is safe. */
#include <stdio.h>

#include "proxy/h2_upstream.h"
#include "proxy/http/conn_auth.h"
#include "proxy/http/exchange/state.h"
#include "proxy/http/steps/restore_etags.h"
#include "upstream/pool/passive.h"

static void begin_in_pool(struct exchange *exchange, const struct pool *pool)
{
    counters_add(&pool->state->requests, exchange_worker(exchange)->index, 0, 1);
    exchange->dial.selection.pinned =
        exchange->uses_conn_auth ? sign_in_endpoint(exchange->session, pool) : NULL;
    dial_find(&exchange->dial, pool);
}

static const struct pool *first_pool(struct exchange *exchange)
{
    const struct route *route = exchange->route;
    if (!route->split)
        return route->pool;
    int index = exchange->uses_conn_auth ? conn_auth_pool_of_split(exchange) : PICK_NONE;
    if (index == PICK_NONE)
        return split_next(exchange);
    exchange->tried_pools |= 1ULL << index;
    return route->split->pools[index];
}

void forward_dial(struct exchange *exchange)
{
    const struct pool *pool = first_pool(exchange);
    if (exchange->arena.failed || !pool)
        exchange_end(exchange, REJECTED_RESOURCES);
    else
        begin_in_pool(exchange, pool);
}

void forward_begin(struct exchange *exchange)
{
    add_forwarding_fields(exchange);
    edit_request(exchange);
    preconditions_prepare(exchange);
    conn_auth_note_request(exchange);
    exchange->awaits_continue =
        (exchange->head.kinds & KIND(FIELD_EXPECT)) && exchange->body_bytes_in == 0;
    mirror_consider(exchange);
    if (exchange->route->cache)
        caching_begin(exchange);
    else
        forward_dial(exchange);
}

static void set_terms(struct exchange *exchange)
{
    const struct route_timeouts *own = &exchange->route->config->timeouts;
    const struct listener_timeouts *listener = &exchange->frontend->config->timeouts;
    const struct pool_config *pool = exchange_pool(exchange);
    struct exchange_settings *terms = &exchange->settings;
    terms->timeouts.response = own->response ? own->response : pool->timeouts.response;
    terms->timeouts.stream = own->stream ? own->stream : pool->timeouts.stream;
    terms->timeouts.body = exchange_body_timeout(exchange);
    terms->timeouts.tunnel = own->tunnel ? own->tunnel : listener->tunnel;
    terms->link_timeout = pool->timeouts.idle;
    terms->most_idle_links = exchange->dial.selection.proxy_version == PROXY_OFF
                                 ? pool->max_idle
                                 : MIN(pool->max_idle, MAX_PRIVATE_CONNS);
}

static bool can_send_again(const struct exchange *exchange)
{
    return !exchange->held.is_dropped && http_method_is_idempotent(exchange->head.method);
}

/* The backend closed an idle link as we took it. That is nobody's fault, and costs no retry. */
static void start_afresh(struct exchange *exchange)
{
    h1_upstream_note_idle_close(exchange->attempt.h1);
    attempt_drop(exchange);
    exchange->retrying.needs_fresh_link = true;
    dial_reconnect(&exchange->dial);
}

static void send_request(struct exchange *exchange)
{
    if (lease_is_revoked(&exchange->dial.selection.lease)) {
        attempt_drop(exchange);
        dial_retry(&exchange->dial, ABORTED_BACKEND_DOWN);
        return;
    }
    set_terms(exchange);
    if (exchange->grpc.deadline != FOREVER)
        grpc_call_pass_deadline(exchange);
    exchange->until_connected = exchange_age(exchange);
    exchange->attempt.is_sent = true;
    exchange->attempt.sent_at = worker_now(exchange_worker(exchange));
    transfer_to_backend(exchange, &(struct piece){&exchange->head, text_slice(&exchange->held.data),
                                                  exchange->held.trailers,
                                                  .is_last = exchange->request_is_read});
    /* The first write failed, so nothing left here, and even a POST may go. */
    if (attempt_is_just_reused(exchange) && channel_state(exchange_backend(exchange)).is_broken)
        start_afresh(exchange);
}

static void pass_over_pool(struct exchange *exchange)
{
    enum end_reason why = exchange->dial.failure;
    bool is_down = why == REJECTED_NO_BACKEND || why == REJECTED_CONNECT_FAILED ||
                   why == REJECTED_CONNECT_TIMEOUT;
    const struct pool *next = is_down && exchange->route->split ? split_next(exchange) : NULL;
    if (next)
        begin_in_pool(exchange, next);
    else
        exchange_end(exchange, why);
}

void forward_advance(struct exchange *exchange)
{
    struct dial *dial = &exchange->dial;
    dial_advance(dial);
    while (exchange_is_active(exchange)) {
        if (exchange->attempt.is_sent) {
            transfer_advance(exchange);
            if (exchange->attempt.is_sent)
                return;
        } else if (dial->step == DIAL_GRANTED && route_answers_itself(exchange->route)) {
            answer_for_route(exchange);
        } else if (dial->step == DIAL_GRANTED) {
            attempt_begin(exchange, !exchange->request_is_read || !can_send_again(exchange));
        } else if (dial->step == DIAL_AWAITING_SHARED) {
            if (!attempt_follow_h2(exchange))
                return;
        } else if (dial->step == DIAL_CONNECTED) {
            send_request(exchange);
        } else if (dial->step == DIAL_FAILED) {
            pass_over_pool(exchange);
        } else {
            return;
        }
    }
}

static bool may_retry(struct exchange *exchange)
{
    struct dial *dial = &exchange->dial;
    struct worker_context *worker = exchange_worker(exchange);
    if (!can_send_again(exchange) || !dial_has_retries(dial))
        return false;
    if (pool_allows_retry(dial->pool, worker_now(worker)))
        return true;
    lease_count(&dial->selection.lease, worker->index, BACKEND_RETRIES_DENIED, 1);
    return false;
}

static bool is_retried_on(const struct exchange *exchange, unsigned status)
{
    return status_is_listed(&exchange->dial.pool->config->retry_on, status);
}

static enum backend_counter cause_for(enum end_reason why)
{
    return why == ABORTED_BACKEND_TIMEOUT ? FAILED_TIMEOUT
           : why == ABORTED_BAD_RESPONSE  ? FAILED_BAD_RESPONSE
                                          : FAILED_RESET;
}

struct malformed_text {
    char string[sizeof "the response was malformed: " + sizeof(struct http_fault_text)];
};

static struct malformed_text describe_malformed(const struct exchange *exchange)
{
    struct malformed_text text;
    snprintf(text.string, sizeof text.string, "the response was malformed: %.*s",
             SLICE_ARGS(exchange->detail));
    return text;
}

/* While it has taken all that there is of an unfinished request, the client may be the cause. */
static void blame_backend(struct exchange *exchange, enum end_reason why)
{
    const struct attempt *attempt = &exchange->attempt;
    if (attempt->stream && why == ABORTED_BACKEND_TIMEOUT)
        h2_upstream_retire_if_silent(attempt->stream, attempt->sent_at);
    if (attempt_tls_failure(
            attempt)) { /* TLS 1.3 refuses our certificate only after the handshake */
        dial_report_tls_failure(&exchange->dial, attempt_tls_failure(attempt));
        return;
    }
    if (attempt->stream && h2_stream_failure_is_callers(attempt->stream)) {
        dial_report_response(&exchange->dial, OUTCOME_APP_ERROR);
        return;
    }
    if (!exchange->request_is_read && exchange->wait != WAIT_BACKEND_READS &&
        why != ABORTED_BAD_RESPONSE)
        return;
    dial_report_failure(&exchange->dial, cause_for(why),
                        why == ABORTED_BACKEND_TIMEOUT ? "timed out waiting for the response"
                        : why == ABORTED_BAD_RESPONSE  ? describe_malformed(exchange).string
                                                       : "closed without a response");
}

void forward_cut(struct exchange *exchange, enum end_reason why)
{
    if (!exchange_is_tunnel(exchange))
        lease_count(&exchange->dial.selection.lease, exchange_worker(exchange)->index,
                    cause_for(why), 1);
    if (why == ABORTED_BAD_RESPONSE)
        passive_record_late_failure(exchange->dial.selection.lease.endpoint,
                                    describe_malformed(exchange).string,
                                    worker_now(exchange_worker(exchange)));
    exchange_end(exchange, why);
}

void forward_fail(struct exchange *exchange, enum end_reason why)
{
    bool is_stale = why == ABORTED_BACKEND_RESET && attempt_is_just_reused(exchange) &&
                    !exchange->attempt.has_heard;
    if (is_stale && can_send_again(exchange)) {
        start_afresh(exchange);
        return;
    }
    if (is_stale)
        h1_upstream_note_idle_close(exchange->attempt.h1);
    else
        blame_backend(exchange, why);

    /* A request that hangs or garbles one backend may do so to all, so that takes retry_on. */
    bool is_worth_it = why == ABORTED_BACKEND_RESET ||
                       is_retried_on(exchange, why == ABORTED_BACKEND_TIMEOUT ? 504 : 502);
    if (is_worth_it && may_retry(exchange)) {
        attempt_drop(exchange);
        dial_retry(&exchange->dial, why);
    } else {
        exchange_end(exchange, why);
    }
}

/* The first refusal is most often a connection that is closing in good order. */
void forward_refused(struct exchange *exchange)
{
    if (exchange->held.is_dropped) {
        exchange_end(exchange, ABORTED_BACKEND_RESET);
        return;
    }
    attempt_drop(exchange);
    /* Every second refusal blames the backend and moves on. */
    if (exchange->retrying.was_refused) {
        dial_report_failure(&exchange->dial, FAILED_REFUSED, "it refused the stream");
        dial_retry(&exchange->dial, ABORTED_BACKEND_RESET);
    } else {
        dial_reconnect(&exchange->dial);
    }
    exchange->retrying.was_refused = !exchange->retrying.was_refused;
}

bool forward_accept(struct exchange *exchange, const struct piece *piece)
{
    struct http_head *response = piece->head;
    conn_auth_note_response(exchange, response);
    /* Some servers say 408 as they close an idle connection. */
    if (response->status == 408 && attempt_is_just_reused(exchange) && can_send_again(exchange)) {
        start_afresh(exchange);
        return false;
    }
    response_judge(exchange, response);
    if (is_retried_on(exchange, response->status) && may_retry(exchange) &&
        dial_switch(&exchange->dial)) {
        attempt_drop(exchange);
        return false;
    }
    if (exchange->caching && !cache_store_take_response(exchange, piece))
        return false;
    response_prepare(exchange, response);
    return true;
}
