/* Reports a dial's outcome to its lease, and counts it for the backend. See dial.h. */
#include <errno.h>
#include <stdio.h>

#include "base/hash.h"
#include "io/socket.h"
#include "upstream/dial.h"
#include "upstream/pool/outcomes.h"
#include "upstream/pool/stall.h"

/* Reports an outcome that may be the request's fault, so the backend is compared with its peers. */
static void report_request_outcome(struct dial *dial, enum lease_outcome outcome, nanos latency,
                                   const char *message)
{
    struct selection *selection = &dial->selection;
    nanos now = dial_now(dial);
    bool is_compared =
        (outcome != OUTCOME_SERVED || selection->lease.compared || outcomes_are_wanted(now)) &&
        selection->request && selection->request->head;
    struct request_signature signature =
        is_compared ? request_signature_of(selection->request, selection->peer_group)
                    : (struct request_signature){0};
    if (outcome != OUTCOME_SERVED)
        selection->first_choice =
            selection->first_choice ? selection->first_choice : selection->lease.endpoint;
    lease_report_request(&selection->lease, is_compared ? &signature : NULL, outcome, latency,
                         message, now);
}

void dial_report_outcome(struct dial *dial, enum lease_outcome outcome, nanos latency,
                         const char *message)
{
    const struct lease *lease = &dial->selection.lease;
    histogram_add(&lease->endpoint->backend->latency, dial->context->worker, latency);
    report_request_outcome(dial, outcome, latency, message);
}

void dial_report_response(struct dial *dial, enum lease_outcome outcome)
{
    dial_report_outcome(dial, outcome, dial_now(dial) - dial->try.started_at, NULL);
}

/* An upgrade that is sent as HTTP/1 to an HTTP/2 pool may fail through no fault of the backend.
 * Blaming it would let any client take the pool out. */
static bool is_protocol_mismatch(const struct dial *dial, enum backend_counter cause)
{
    return dial->may_mismatch_protocol &&
           (cause == FAILED_BAD_RESPONSE || cause == FAILED_RESET || cause == FAILED_TLS);
}

/* Reports a failure that came before the backend saw the request. */
static void report_connect_failure(struct dial *dial, enum backend_counter cause,
                                   const char *message)
{
    dial_note_error(dial, message);
    if (cause != FAILED_TIMEOUT)
        lease_record_failure(&dial->selection.lease);
    if (!is_protocol_mismatch(dial, cause))
        lease_report(&dial->selection.lease, OUTCOME_FAILED, dial_now(dial) - dial->try.started_at,
                     message, dial_now(dial));
}

void dial_report_failure(struct dial *dial, enum backend_counter cause, const char *message)
{
    dial_count(dial, cause);
    if (cause == FAILED_TIMEOUT)
        (void)lease_abandon(&dial->selection.lease, dial_now(dial)); /* it is blamed below */
    else
        lease_record_failure(&dial->selection.lease);

    if (cause == FAILED_REFUSED)
        report_connect_failure(dial, cause, message);
    else if (!is_protocol_mismatch(dial, cause))
        report_request_outcome(dial, cause == FAILED_TIMEOUT ? OUTCOME_TIMED_OUT : OUTCOME_FAILED,
                               dial_now(dial) - dial->try.started_at, message);
}

/* One user may have long polls at many URLs, on a backend that is otherwise idle. So all of that
 * user's URLs are given one pattern, and count only once a peer has served the very same URL. */
static void blame_for_silence(struct dial *dial)
{
    struct selection *selection = &dial->selection;
    struct lease *lease = &selection->lease;
    if (!selection->request->head)
        return;
    struct request_signature signature =
        request_signature_of(selection->request, selection->peer_group);
    uint64_t user =
        hash_seeded(request_client_text(selection->request), hash_bytes(selection->key));
    if (lease->is_tied && stall_is_only_user(lease->endpoint, user))
        signature.pattern = user | 1;
    lease_report_request(lease, &signature, OUTCOME_TIMED_OUT,
                         dial_now(dial) - dial->try.started_at, ABANDONED_REASON, dial_now(dial));
}

void dial_report_abandonment(struct dial *dial)
{
    struct lease *lease = &dial->selection.lease;
    if (dial->step == DIAL_WAITING) {
        if (!dial->is_abandoned)
            queue_record_abandonment(&dial->selection, dial_now(dial));
    } else if (lease->endpoint && !lease->is_answered && !lease->is_abandoned) {
        dial_count(dial, BACKEND_ABANDONED);
        if (lease_abandon(lease, dial_now(dial)))
            blame_for_silence(dial);
    }
    dial->is_abandoned = true;
}

static enum backend_counter cause_of(int error)
{
    switch (error) {
    case ETIMEDOUT:
        return FAILED_TIMEOUT;
    case ECONNREFUSED:
    case EAGAIN: /* a Unix socket's backlog is full */
    case ENOENT:
        return FAILED_REFUSED;
    case ECONNRESET:
    case EPIPE:
        return FAILED_RESET;
    default:
        return FAILED_UNREACHABLE;
    }
}

void log_backend_tls_failure(const struct lease *lease, unsigned worker, const char *reason)
{
    const struct backend_state *state = lease->endpoint->backend;
    lease_count(lease, worker, FAILED_TLS, 1);
    if (!state->pool->is_for_url)
        log_error("backend %s/%s: TLS: %s", state->pool->record.name, state->record.name, reason);
}

void dial_report_tls_failure(struct dial *dial, const char *reason)
{
    char message[128];
    snprintf(message, sizeof message, "TLS: %s", reason);
    log_backend_tls_failure(&dial->selection.lease, dial->context->worker, reason);
    report_connect_failure(dial, FAILED_TLS, message);
}

void dial_report_connect_error(struct dial *dial, int error)
{
    enum backend_counter cause = error == EBADMSG ? FAILED_BAD_RESPONSE : cause_of(error);
    dial_count(dial, cause);
    report_connect_failure(
        dial, cause, error == EBADMSG ? "it does not speak HTTP/2" : socket_error_text(error));
}
