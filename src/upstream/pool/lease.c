#include "upstream/pool/lease.h"

#include "upstream/pool/load.h"
#include "upstream/pool/outage.h"
#include "upstream/pool/outcomes.h"
#include "upstream/pool/passive.h"
#include "upstream/pool/queue.h"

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
        passive_record_failure(endpoint, signature, has_failed ? reason : NULL, lease->is_trial,
                               now);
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

void lease_release(struct lease *lease, nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    if (!endpoint)
        return;
    if (lease->compared)
        record_release(&lease->compared->record);
    *lease = (struct lease){0};

    /* This lowers `active` and then reads `waiting`; queue_join raises `waiting` and then reads
     * `active`. So one always sees the other, and no client waits while a slot is free. */
    struct pool_state *pool = endpoint->backend->pool;
    endpoint->active--;
    pool->releases++;
    if (pool->waiting > 0) {
        pthread_mutex_lock(&pool->lock);
        queue_on_release(pool, now);
        pthread_mutex_unlock(&pool->lock);
    }
    record_release(&endpoint->record);
}
