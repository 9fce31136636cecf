#include "upstream/pool/outage.h"

#include "upstream/pool/comparison.h"
#include "upstream/pool/passive.h"

#define TIME_BETWEEN_TESTS (10 * SECOND)

/* The backend whose excused streak has the latest failure, in the tier that gets the traffic. NULL
 * if another of that tier has served a request since that streak began. */
static const struct member *find_suspect(const struct pool *pool, bool *is_alone, nanos now)
{
    unsigned fall = pool->config->passive_health.fall;
    int tier = tier_is_serving(&pool->tiers[TIER_MAIN]) ? TIER_MAIN : TIER_BACKUP;
    const struct member *suspect = NULL;
    nanos served_at = 0;
    size_t serving = 0;
    ARRAY_EACH (member, pool->tiers[tier]) {
        const struct server *server = member->server;
        if (!member_is_serving(member))
            continue;
        serving++;
        if (server->failure_streak == 0)
            served_at = MAX(served_at, server->answered_at);
        else if (fall != 0 && server->failure_streak >= fall && !server->is_failing &&
                 (!suspect || server->failed_at > suspect->server->failed_at))
            suspect = member;
    }
    *is_alone = serving == 1;
    return suspect && served_at < MAX(suspect->server->streak_began_at, now - TIME_BETWEEN_TESTS)
               ? suspect
               : NULL;
}

const struct member *outage_begin_test(const struct pool *pool, struct work work, nanos now)
{
    struct pool_state *state = pool->state;
    bool is_alone;
    pthread_mutex_lock(&state->lock);
    const struct member *suspect = find_suspect(pool, &is_alone, now);
    state->may_have_outage = suspect != NULL;
    bool begins = suspect && outage_test_is_due(pool, now) &&
                  comparison_expects_failure(suspect->server, work, is_alone, now);
    if (begins)
        state->next_outage_test_at = now + TIME_BETWEEN_TESTS;
    pthread_mutex_unlock(&state->lock);
    return begins ? suspect : NULL;
}

/* The others of its tier need not wait for their own tests. */
void outage_confirm(struct server *server, nanos now)
{
    struct pool_state *state = server->backend->pool;
    pthread_mutex_lock(&state->lock);
    server->is_in_outage = server->failure_streak > 0;
    state->next_outage_test_at = 0;
    pthread_mutex_unlock(&state->lock);
    passive_review(server, now);
}
