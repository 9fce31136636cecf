#include "upstream/pool/outage.h"

#include "upstream/pool/comparison.h"
#include "upstream/pool/passive.h"

#define OUTAGE_TEST_INTERVAL (10 * SECOND)

/* In the tier that gets the traffic, finds the backend with an excused streak that failed most
 * recently. Returns NULL if another backend of the tier has lately served a request, after that
 * streak began. */
static const struct backend *find_suspect(const struct pool *pool, bool *is_alone, nanos now)
{
    unsigned fall = pool->config->passive_health.fall;
    int tier = tier_is_serving(&pool->tiers[TIER_MAIN]) ? TIER_MAIN : TIER_BACKUP;
    const struct backend *suspect = NULL;
    nanos served_at = 0;
    size_t serving = 0;
    ARRAY_EACH (backend, pool->tiers[tier]) {
        const struct endpoint *endpoint = backend->endpoint;
        if (!backend_is_serving(backend))
            continue;
        serving++;
        if (endpoint->failure_streak == 0)
            served_at = MAX(served_at, endpoint->answered_at);
        else if (fall != 0 && endpoint->failure_streak >= fall && !endpoint->is_failing &&
                 (!suspect || endpoint->failed_at > suspect->endpoint->failed_at))
            suspect = backend;
    }
    *is_alone = serving == 1;
    return suspect &&
                   served_at < MAX(suspect->endpoint->streak_began_at, now - OUTAGE_TEST_INTERVAL)
               ? suspect
               : NULL;
}

const struct backend *outage_begin_test(const struct pool *pool, struct request_signature signature,
                                        nanos now)
{
    struct pool_state *state = pool->state;
    bool is_alone;
    pthread_mutex_lock(&state->lock);
    const struct backend *suspect = find_suspect(pool, &is_alone, now);
    state->may_have_outage = suspect != NULL;
    bool begins = suspect && outage_test_is_due(pool, now) &&
                  comparison_expects_failure(suspect->endpoint, signature, is_alone, now);
    if (begins)
        state->next_outage_test_at = now + OUTAGE_TEST_INTERVAL;
    pthread_mutex_unlock(&state->lock);
    return begins ? suspect : NULL;
}

/* Makes the next test due at once, so that the rest of the tier is judged without delay. */
void outage_confirm(struct endpoint *endpoint, nanos now)
{
    struct pool_state *state = endpoint->backend->pool;
    pthread_mutex_lock(&state->lock);
    endpoint->is_in_outage = endpoint->failure_streak > 0;
    state->next_outage_test_at = 0;
    pthread_mutex_unlock(&state->lock);
    passive_reevaluate(endpoint, now);
}
