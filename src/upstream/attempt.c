#include "upstream/attempt.h"

#include <errno.h>
#include <stdio.h>

#include "http/traceparent.h"
#include "upstream/hedge.h"
#include "upstream/orphan.h"
#include "upstream/pool/passive.h"

/* A close that comes later than this after a request is a reaction to that request. */
#define MAX_CROSSING_TIME (500 * MILLISECOND)

/* After this many shared connections have turned out to be full, the backend counts as failing. */
#define MAX_FULL_CONNECTIONS 8

/* A request that is given up sooner than this says nothing about the health of its connection. */
#define SUSPICIOUS_SILENCE (500 * MILLISECOND)

#define MAX_ORPHAN_TIME (5 * MINUTE)

static bool can_resend(const struct upstream_request *upstream)
{
    const struct request_message *message = upstream->message;
    return request_body_is_kept(&message->body) && http_method_is_idempotent(message->head.method);
}

/* Returns NULL when memory runs out. */
static struct idle_pool *idle_pool_for(struct upstream_request *upstream)
{
    const struct selection *selection = &upstream->dial.selection;
    struct endpoint *endpoint = selection->lease.endpoint;
    if (!upstream->uses_conn_auth && selection->grant.proxy_version == PROXY_OFF)
        return &endpoint->idle_pools[upstream->dial.context->worker];

    struct private_conns *conns = private_conns_get(upstream->private_conns);
    if (!conns)
        return NULL;
    if (!upstream->uses_conn_auth)
        return &conns->with_proxy_header;
    private_conns_pin(conns, endpoint);
    return &conns->authenticated;
}

/* An authenticated connection is reused however old it is, because no other will do. */
static enum reuse allowed_reuse(const struct upstream_request *upstream)
{
    if (upstream->needs_new_connection)
        return REUSE_NONE;
    return upstream->uses_conn_auth || (upstream->message->body.is_complete && can_resend(upstream))
               ? REUSE_ANY
               : REUSE_IF_RECENT;
}

static void on_channel_ready(void *owner)
{
    struct upstream_request *upstream = owner;
    upstream->on_ready(upstream->owner);
}

void attempt_attach(struct upstream_request *upstream)
{
    channel_attach(upstream->attempt.channel, on_channel_ready, upstream);
}

void attempt_name_span(struct upstream_request *upstream)
{
    struct request_message *message = upstream->message;
    struct dial *dial = &upstream->dial;
    if (!upstream->is_traced)
        return;
    if (dial->try.span_id == 0)
        dial->try.span_id = random_id(dial->context->random);
    traceparent_set_parent(&message->head, dial->try.span_id, message->request.arena);
}

/* A gRPC stream stays open with nothing owed, and a client with Expect is waiting itself. */
void attempt_note_unfinished_upload(struct upstream_request *upstream)
{
    const struct request_message *message = upstream->message;
    struct try_record *try = &upstream->dial.try;
    if (!message->body.is_complete && !message->body.awaits_continue && !message->is_grpc &&
        upstream->wait != BACKEND_WAIT_TO_WRITE && try->connected_at != 0 && try->answered_at == 0)
        try->uploaded_at = upstream_now(upstream);
}

void attempt_open(struct upstream_request *upstream)
{
    struct attempt *attempt = &upstream->attempt;
    struct dial *dial = &upstream->dial;
    if (attempt->channel)
        attempt_close(upstream);
    upstream->detail.length = 0;

    /* Only HTTP/1 can switch protocols, so an upgrade uses it even in an HTTP/2 pool. */
    enum backend_protocol protocol = dial_pool(dial)->config->protocol;
    dial->may_mismatch_protocol =
        protocol == PROTOCOL_HTTP2 && upstream->message->head.upgrade.length > 0;
    if (protocol == PROTOCOL_FASTCGI)
        attempt->protocol = &upstream_fastcgi;
    else if (protocol == PROTOCOL_HTTP2 && !dial->may_mismatch_protocol)
        attempt->protocol = dial->context->http2;
    else
        attempt->protocol = dial->context->http1;

    attempt_name_span(upstream);
    attempt->message = upstream->message;
    attempt->refusal = NOT_ENDED;
    if (!attempt->protocol->open(attempt, dial, idle_pool_for(upstream), allowed_reuse(upstream)))
        upstream_request_end(upstream,
                             attempt->refusal == NOT_ENDED ? REJECTED_RESOURCES : attempt->refusal);
    else if (attempt->channel)
        attempt_attach(upstream);
}

bool attempt_await_shared(struct upstream_request *upstream)
{
    const struct attempt *attempt = &upstream->attempt;
    int error = attempt->protocol->connect_result(attempt);
    if (error == EINPROGRESS)
        return false;
    if (error == 0) {
        dial_set_connected(&upstream->dial);
        return true;
    }

    const char *tls_failure = attempt->protocol->tls_failure(attempt);
    attempt_close(upstream);
    if (error == EBUSY && upstream->full_connections++ < MAX_FULL_CONNECTIONS)
        dial_reconnect(&upstream->dial);
    else
        dial_fail(&upstream->dial, error == EBUSY ? ECONNRESET : error, tls_failure);
    return true;
}

static void close_or_keep(struct upstream_request *upstream, const struct keep_alive *keep)
{
    struct attempt *attempt = &upstream->attempt;
    if (attempt->channel)
        attempt->protocol->close(attempt, &upstream->dial, keep);
    *attempt = (struct attempt){0};
    upstream->wait = BACKEND_WAIT_NONE;
    timer_stop(&upstream->timer);
}

void attempt_close(struct upstream_request *upstream)
{
    close_or_keep(upstream, NULL);
}

void attempt_report_deferred(struct upstream_request *upstream, enum lease_outcome outcome,
                             const char *reason)
{
    if (upstream->attempt.owes_outcome)
        dial_report_outcome(&upstream->dial, outcome, upstream->attempt.latency, reason);
    upstream->attempt.owes_outcome = false;
}

static bool is_backend_at_work(const struct upstream_request *upstream)
{
    const struct lease *lease = &upstream->dial.selection.lease;
    return upstream->attempt.is_sent && upstream_request_is_written(upstream) && lease->endpoint &&
           lease->is_followed && !lease->is_answered &&
           !channel_state(upstream->attempt.channel).is_congested;
}

void attempt_cancel(struct upstream_request *upstream)
{
    struct attempt *attempt = &upstream->attempt;
    nanos waited = upstream_now(upstream) - attempt->sent_at;

    /* Without this, clients that give up before our timeout would keep a dead connection in use. */
    if (attempt->is_sent && !attempt->has_heard && attempt->protocol->on_silence &&
        waited >= SUSPICIOUS_SILENCE)
        attempt->protocol->on_silence(attempt);

    if (is_backend_at_work(upstream)) {
        /* The backend's time runs from the end of an upload, which the lease has noted. */
        nanos worked = MIN(waited, upstream_now(upstream) - upstream->dial.selection.lease.sent_at);
        nanos timeout = upstream->settings.response_timeout;
        if (worked < timeout)
            orphan_adopt(attempt, &upstream->dial, MIN(timeout, MAX_ORPHAN_TIME));
    }
    attempt_close(upstream);
}

#define CUT_SHORT "closed in the middle of a response"

void attempt_finish(struct upstream_request *upstream)
{
    attempt_report_deferred(upstream,
                            upstream->end_reason == ABORTED_BACKEND_RESET ? OUTCOME_APP_ERROR
                                                                          : OUTCOME_SERVED,
                            CUT_SHORT);
    if (upstream->status == 0) {
        attempt_cancel(upstream);
        return;
    }

    struct keep_alive keep = {upstream->has_whole_response ? idle_pool_for(upstream) : NULL,
                              upstream->settings.max_idle, upstream->settings.idle_timeout};
    if (upstream->uses_conn_auth) { /* such a connection lasts as long as the client's does */
        keep.max_idle = MAX_PRIVATE_CONNS;
        keep.timeout = FOREVER;
    }
    close_or_keep(upstream, keep.idle_pool ? &keep : NULL);
}

/* Whether the backend may have closed a reused connection without having seen the request. */
static bool may_have_crossed_close(const struct upstream_request *upstream)
{
    const struct attempt *attempt = &upstream->attempt;
    if (attempt->protocol->works_after_response)
        return attempt->is_reused && !attempt->has_heard;
    return attempt->is_reused && upstream_now(upstream) - attempt->sent_at < MAX_CROSSING_TIME;
}

static void note_idle_close(const struct attempt *attempt)
{
    if (attempt->protocol->on_idle_close)
        attempt->protocol->on_idle_close(attempt);
}

void attempt_reconnect(struct upstream_request *upstream)
{
    note_idle_close(&upstream->attempt);
    attempt_close(upstream);
    upstream->needs_new_connection = true;
    dial_reconnect(&upstream->dial);
}

bool attempt_resend_if_crossed(struct upstream_request *upstream)
{
    if (!may_have_crossed_close(upstream) || !can_resend(upstream))
        return false;
    attempt_reconnect(upstream);
    return true;
}

/* Spends one retry of the pool's budget if it returns true. */
static bool may_retry(struct upstream_request *upstream)
{
    struct dial *dial = &upstream->dial;
    if (!can_resend(upstream) || !dial_has_retries(dial) || dial->is_abandoned)
        return false;
    if (pool_allows_retry(dial->pool, dial_now(dial)))
        return true;
    dial_count(dial, BACKEND_RETRIES_DENIED);
    return false;
}

bool attempt_is_in_retry_on(const struct upstream_request *upstream, unsigned status)
{
    return status_is_listed(&upstream->dial.pool->config->retry_on, status);
}

static enum backend_counter counter_for(enum end_reason reason)
{
    return reason == ABORTED_BACKEND_TIMEOUT ? FAILED_TIMEOUT
           : reason == ABORTED_BAD_RESPONSE  ? FAILED_BAD_RESPONSE
                                             : FAILED_RESET;
}

struct malformed_text {
    char string[sizeof "the response was malformed: " + sizeof(struct http_fault_text)];
};

static struct malformed_text describe_malformed(const struct upstream_request *upstream)
{
    struct malformed_text text;
    snprintf(text.string, sizeof text.string, "the response was malformed: %.*s",
             SLICE_ARGS(upstream->detail));
    return text;
}

/* Reports a failure that came before any response, as far as it is the backend's fault. */
static void report_failure(struct upstream_request *upstream, enum end_reason reason)
{
    const struct attempt *attempt = &upstream->attempt;
    const struct upstream_protocol *protocol = attempt->protocol;
    struct dial *dial = &upstream->dial;
    if (reason == ABORTED_BACKEND_TIMEOUT && protocol->on_silence)
        protocol->on_silence(attempt);

    /* In TLS 1.3 a backend refuses our certificate only after the handshake. */
    const char *tls_failure = protocol->tls_failure(attempt);
    /* If the client is still uploading and the backend has read everything sent so far, a close or
     * a timeout does not count against the backend. */
    bool awaits_client =
        !upstream->message->body.is_complete && upstream->wait != BACKEND_WAIT_TO_WRITE;

    if (tls_failure)
        dial_report_tls_failure(dial, tls_failure);
    else if (protocol->excuses_backend && protocol->excuses_backend(attempt))
        dial_report_response(dial, OUTCOME_APP_ERROR);
    else if (reason == ABORTED_BAD_RESPONSE)
        dial_report_failure(dial, FAILED_BAD_RESPONSE, describe_malformed(upstream).string);
    else if (!awaits_client)
        dial_report_failure(dial, counter_for(reason),
                            reason == ABORTED_BACKEND_TIMEOUT ? "timed out waiting for the response"
                                                              : "closed without a response");
}

static void fail_within_response(struct upstream_request *upstream, enum end_reason reason)
{
    if (upstream->status != 101)
        dial_count(&upstream->dial, counter_for(reason));
    struct endpoint *endpoint = upstream->dial.selection.lease.endpoint;
    nanos now = upstream_now(upstream);
    if (reason == ABORTED_BAD_RESPONSE)
        passive_record_late_failure(endpoint, describe_malformed(upstream).string, now);
    else if (upstream->status != 101 && reason == ABORTED_BACKEND_TIMEOUT)
        passive_record_late_failure(endpoint, "timed out in the middle of a response", now);
    else if (upstream->status != 101 && reason == ABORTED_BACKEND_RESET &&
             !upstream->attempt.owes_outcome)
        passive_record_late_failure(endpoint, CUT_SHORT, now);
    upstream_request_end(upstream, reason);
}

void attempt_fail(struct upstream_request *upstream, enum end_reason reason)
{
    const struct attempt *attempt = &upstream->attempt;
    if (reason == ABORTED_BAD_RESPONSE)
        upstream->dial.try.error = upstream->detail;
    if (upstream->status != 0) {
        fail_within_response(upstream, reason);
        return;
    }

    bool crossed_close =
        reason == ABORTED_BACKEND_RESET && !attempt->has_heard && may_have_crossed_close(upstream);
    if (crossed_close && attempt_resend_if_crossed(upstream))
        return;
    upstream->dial.try.failure = reason;
    attempt_note_unfinished_upload(upstream);
    if (crossed_close)
        note_idle_close(attempt);
    else
        report_failure(upstream, reason);
    if (reason != ABORTED_BACKEND_TIMEOUT)
        lease_record_failure(&upstream->dial.selection.lease);
    if (upstream->hedge && hedge_take_over(upstream))
        return;

    /* A request that hangs or garbles one backend may do so to all of them. So it is retried only
     * if retry_on lists the status that the client would get. */
    bool is_worth_retrying = reason == ABORTED_BACKEND_RESET ||
                             attempt_is_in_retry_on(upstream, end_reasons[reason].status);
    if (is_worth_retrying && may_retry(upstream)) {
        attempt_close(upstream);
        dial_retry(&upstream->dial, reason);
    } else {
        upstream_request_end(upstream, reason);
    }
}

/* A first refusal usually means that the connection is closing in good order, so the same backend
 * gets a second chance. A second refusal counts against the backend. */
void attempt_refused(struct upstream_request *upstream)
{
    if (!request_body_is_kept(&upstream->message->body) || upstream->status != 0) {
        upstream_request_end(upstream, ABORTED_BACKEND_RESET);
        return;
    }
    bool is_fastcgi = upstream->attempt.protocol == &upstream_fastcgi;
    attempt_close(upstream);
    if (upstream->was_refused) {
        dial_report_failure(&upstream->dial, FAILED_REFUSED,
                            is_fastcgi ? "it is overloaded" : "it refused the stream");
        dial_retry(&upstream->dial, ABORTED_BACKEND_RESET);
    } else {
        dial_reconnect(&upstream->dial);
    }
    upstream->was_refused = !upstream->was_refused;
}

bool attempt_retry_on_status(struct upstream_request *upstream, unsigned status)
{
    if (!attempt_is_in_retry_on(upstream, status) || !may_retry(upstream) ||
        !dial_switch(&upstream->dial))
        return false;
    attempt_close(upstream);
    return true;
}

void attempt_check_completion(struct upstream_request *upstream)
{
    if (!upstream->has_whole_response)
        return;
    struct channel_state backend = channel_state(upstream->attempt.channel);
    bool is_all_sent = upstream_request_is_written(upstream) && !backend.is_congested;
    /* A backend that has answered with success may still want the rest of the request. */
    bool is_rejected = upstream->status >= 300 && !upstream->attempt.needs_whole_request;
    bool wants_no_more = upstream->status != 101 &&
                         (is_rejected || upstream->message->is_grpc || backend.peer_ended);
    if (is_all_sent || wants_no_more || backend.is_broken)
        upstream_request_end(upstream, COMPLETED_PROXIED);
}
