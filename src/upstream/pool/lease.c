#include "upstream/pool/lease.h"

#include "upstream/pool/load.h"
#include "upstream/pool/outage.h"
#include "upstream/pool/outcomes.h"
#include "upstream/pool/passive.h"
#include "upstream/pool/queue.h"

/* In an outage even a prompt error, such as a maintenance page, is better than a timeout. */
static void judge_compared(const struct lease *lease, enum lease_outcome outcome, nanos now)
{
    bool is_served = outcome == OUTCOME_SERVED;
    if (lease->tests_outage &&
        (is_served || (lease->compared->has_timed_out && !lease->endpoint->has_timed_out)))
        outage_confirm(lease->compared, now);
    else if (is_served)
        passive_review(lease->compared, now);
}

void lease_answer_work(const struct lease *lease, const struct work *work,
                       enum lease_outcome outcome, nanos latency, const char *words, nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    load_record_latency(endpoint, latency, outcome != OUTCOME_SERVED, now);
    if (work && outcome == OUTCOME_SERVED)
        outcomes_note_success(*work, endpoint, lease->compared != NULL, now);
    else if (work)
        outcomes_note_failure(*work, endpoint, now);

    if (outcome != OUTCOME_FAILED && (endpoint->failure_streak > 0 || endpoint->ejected_until != 0))
        passive_note_success(endpoint, now);
    if (outcome != OUTCOME_SERVED)
        passive_note_failure(endpoint, work, outcome == OUTCOME_FAILED ? words : NULL,
                             lease->is_trial, now);
    if (lease->compared && work)
        judge_compared(lease, outcome, now);
}

void lease_release(struct lease *lease, nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    if (!endpoint)
        return;
    if (lease->compared)
        record_release(&lease->compared->record);
    *lease = (struct lease){0};

    /* This lowers `active` and then reads `waiting`; a claim raises `waiting` and then reads
     * `active`. So one of the two always sees the other, and nobody waits beside free room. */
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
