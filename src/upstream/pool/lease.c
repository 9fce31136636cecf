#include "upstream/pool/lease.h"

#include <stdlib.h>

#include "upstream/pool/backlog.h"
#include "upstream/pool/load.h"
#include "upstream/pool/outage.h"
#include "upstream/pool/outcomes.h"
#include "upstream/pool/passive.h"
#include "upstream/pool/queue.h"
#include "upstream/pool/shedding.h"
#include "upstream/pool/stall.h"

/* A client that gives up sooner than this has not shown that a backend answers nothing. */
#define MIN_WAIT_TO_BLAME (200 * MILLISECOND)

/* A pause that is shorter than this moves no client that is tied to the backend. */
#define MIN_SILENCE_TO_BLAME (500 * MILLISECOND)

/* Quicker answers all count as this, so that a quick pool has no shared estimate to update. */
#define MIN_USUAL_WAIT (2 * MILLISECOND)

/* A cancelled request may have had to wait behind others, so it is allowed several times the usual
 * latency. */
#define PRESUMED_LATENCIES 3
#define MAX_PRESUMED_WORK SECOND

/* In an outage even a prompt error, such as a maintenance page, is better than a timeout. */
static void handle_peer_outcome(const struct lease *lease, enum lease_outcome outcome, nanos now)
{
    bool is_served = outcome == OUTCOME_SERVED;
    if (lease->tests_outage &&
        (is_served || (lease->compared->has_timed_out && !lease->endpoint->has_timed_out)))
        outage_confirm(lease->compared, now);
    else if (is_served)
        passive_reevaluate(lease->compared, now);
}

static void report(const struct lease *lease, const struct request_signature *signature,
                   enum lease_outcome outcome, nanos latency, const char *reason, nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    bool has_failed = outcome == OUTCOME_FAILED || outcome == OUTCOME_TIMED_OUT;
    load_record_latency(endpoint, latency, outcome != OUTCOME_SERVED, now);
    if (signature && outcome == OUTCOME_SERVED)
        outcomes_record_success(*signature, endpoint, lease->compared != NULL, now);
    else if (signature)
        outcomes_record_failure(*signature, endpoint, now);

    if (!has_failed && (endpoint->failure_streak > 0 || endpoint->ejected_until != 0))
        passive_record_success(endpoint, now);
    if (outcome != OUTCOME_SERVED)
        passive_record_failure(endpoint, signature,
                               reason ? reason : "the request ended in an error", !has_failed,
                               lease->is_trial, now);
    else if (LOAD_RELAXED(endpoint->has_latest_try_failed))
        STORE_RELAXED(endpoint->has_latest_try_failed, false);
    if (lease->compared && signature)
        handle_peer_outcome(lease, outcome, now);
}

void lease_report_request(const struct lease *lease, const struct request_signature *signature,
                          enum lease_outcome outcome, nanos latency, const char *reason, nanos now)
{
    if (outcome != OUTCOME_SERVED)
        lease->endpoint->has_timed_out = outcome == OUTCOME_TIMED_OUT;
    report(lease, signature, outcome, latency, reason, now);
}

void lease_report(const struct lease *lease, enum lease_outcome outcome, nanos latency,
                  const char *reason, nanos now)
{
    report(lease, NULL, outcome, latency, reason, now);
}

/* Each sample moves the estimate by a fixed share, so it settles at the median, and a long poll
 * counts for no more than any other slow request. */
static void record_wait(struct pool_state *pool, nanos wait)
{
    nanos usual = LOAD_RELAXED(pool->usual_wait);
    nanos step = usual / 8;
    wait = MAX(wait, MIN_USUAL_WAIT);
    if (usual == 0)
        STORE_RELAXED(pool->usual_wait, wait);
    else if (llabs(wait - usual) > step)
        STORE_RELAXED(pool->usual_wait, wait > usual ? usual + step : usual - step);
}

void lease_record_answer(struct lease *lease, nanos now)
{
    if (lease->is_followed && !lease->is_answered) {
        bool had_limit = backlog_limit(lease->endpoint, now) != 0;
        if (!lease->is_abandoned)
            record_wait(lease->endpoint->backend->pool, lease->queued_for + now - lease->sent_at);
        stall_record_answer(lease->endpoint, !lease->is_abandoned, now);
        backlog_record_answer(lease, now);
        if (had_limit)
            queue_on_room(lease->endpoint->backend->pool, now);
    }
    lease->is_answered = true;
}

void lease_record_failure(struct lease *lease)
{
    if (lease->is_followed && !lease->is_answered)
        backlog_record_failure(lease);
    lease->is_answered = true;
}

/* The work was wasted because of overload if the client spent most of its wait in a queue: the
 * pool's, or the backend's own. Otherwise the request was just slow, or a long poll. */
static void record_waste(const struct lease *lease, nanos now)
{
    struct pool_state *pool = lease->endpoint->backend->pool;
    nanos at_backend = now - lease->sent_at;
    bool was_queued = lease->queued_for >= at_backend || backlog_holds_up(lease, now);
    if (!was_queued || pool->waiting == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    (void)shedding_record_waste(pool, lease->priority, lease->queued_for + at_backend, now);
    pthread_mutex_unlock(&pool->lock);
}

bool lease_abandon(struct lease *lease, nanos now)
{
    const struct endpoint *endpoint = lease->endpoint;
    bool is_evidence = lease->is_followed && !lease->is_answered && !lease->is_abandoned;
    lease->is_abandoned = true;
    if (!is_evidence)
        return false;
    backlog_record_abandonment(lease, now);
    stall_record_abandonment(lease->endpoint, lease->is_tied, now);
    record_waste(lease, now);

    /* If a peer was given the request for comparison, its failure excuses the stalled endpoint.
     * An abandoned trial is not reported, so the trials stay frequent and a thaw is seen soon. */
    const struct endpoint *suspect = lease->compared ? lease->compared : endpoint;
    return now - lease->sent_at >= MIN_WAIT_TO_BLAME &&
           stall_is_silent_since(suspect, MIN(lease->sent_at, now - MIN_SILENCE_TO_BLAME)) &&
           endpoint->ejected_until == 0;
}

void lease_orphan(struct lease *lease, nanos now)
{
    lease->is_abandoned = lease->is_orphaned = true;
    lease->endpoint->orphans++;
    queue_on_room(lease->endpoint->backend->pool, now);
}

nanos lease_presumed_work(const struct lease *lease)
{
    nanos latency = LOAD_RELAXED(lease->endpoint->backend->pool->usual_wait);
    return latency == 0 ? MAX_PRESUMED_WORK : MIN(PRESUMED_LATENCIES * latency, MAX_PRESUMED_WORK);
}

void lease_vacate(struct lease *lease, nanos now)
{
    if (lease->is_vacated)
        return;
    lease->is_vacated = true;

    /* This lowers `active` and then reads `waiting`; queue_join raises `waiting` and then reads
     * `active`. So one always sees the other, and no client waits while a slot is free. */
    struct endpoint *endpoint = lease->endpoint;
    struct pool_state *pool = endpoint->backend->pool;
    if (lease->is_orphaned)
        endpoint->orphans--;
    endpoint->active--;
    pool->releases++;
    queue_on_room(pool, now);
}

void lease_release(struct lease *lease, nanos now)
{
    if (!lease->endpoint)
        return;
    lease_vacate(lease, now);
    if (lease->compared)
        record_release(&lease->compared->record);
    record_release(&lease->endpoint->record);
    *lease = (struct lease){0};
}
