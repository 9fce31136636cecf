#include "upstream/pool/claim.h"

#include "upstream/pool/choose.h"
#include "upstream/pool/comparison.h"
#include "upstream/pool/cookie.h"
#include "upstream/pool/outage.h"
#include "upstream/pool/queue.h"

void claim_init(struct claim *claim, struct loop *loop, void (*wake)(struct mail *), uint64_t seed)
{
    *claim = (struct claim){.loop = loop, .wake.deliver = wake, .random.state = seed};
    list_init(&claim->queue_link);
}

static bool has_place_for(const struct claim *claim, const struct pool *pool)
{
    const struct picker_kind *kind = pool->config->balance;
    return !kind->has_place_for ||
           kind->has_place_for(tier_picker(&pool->tiers[TIER_MAIN], SIZE_MAX), claim->key);
}

static void read_request(struct claim *claim, const struct pool *pool)
{
    const struct pool_config *config = pool->config;
    const struct http_head *head = claim->request->head;
    claim->key = request_key(claim->request, config->balance->uses_key ? &config->hash_key
                                                                       : &(struct key_source){0});
    claim->cookie = config->sticky.cookie && head
                        ? cookie_find(pool, &config->sticky, head, COOKIE_OF_OTHER_POOL).token
                        : slice_of("");
}

static bool may_be_compared(const struct claim *claim, const struct pool *pool)
{
    return claim->request && claim->request->head && !claim->pinned && !claim->compared &&
           claim->standard == STANDARD_HEALTHY && !key_never_moves(claim, pool);
}

/* Takes a lease that can be had at once, from that tier of the pool on or else from its fallback
 * pools. The answer will judge `compared`. */
static bool claim_peer(struct claim *claim, const struct pool *pool, int first_tier,
                       struct endpoint *compared, nanos now)
{
    claim->compared = compared;
    claim->first_tier = first_tier;
    bool is_granted = false;
    for (; pool && !is_granted; pool = pool->fallback) {
        read_request(claim, pool);
        is_granted =
            has_place_for(claim, pool) && choose_backend(claim, pool, now) == CLAIM_GRANTED;
        claim->first_tier = TIER_MAIN;
    }
    if (is_granted)
        claim->passed_over = compared;
    else
        claim->compared = NULL;
    return is_granted;
}

/* If the backend just granted keeps failing this request and no peer has been given it, trades the
 * lease for a peer's. */
static void compare_with_peer(struct claim *claim, const struct pool *pool, nanos now)
{
    struct lease first = claim->lease;
    if (may_be_compared(claim, pool) && !first.is_trial &&
        comparison_takes(first.endpoint, work_of(claim->request, claim->peers)) &&
        claim_peer(claim, pool, TIER_MAIN, first.endpoint, now))
        lease_release(&first, now);
}

/* This goes ahead of the queue, which backends that hang would keep from ever emptying. */
static bool test_for_outage(struct claim *claim, const struct pool *pool, nanos now)
{
    if (!may_be_compared(claim, pool) || !pool_has_standby(pool))
        return false;
    const struct backend *suspect =
        outage_begin_test(pool, work_of(claim->request, claim->peers), now);
    if (!suspect)
        return false;
    claim->tests_outage = true;
    if (claim_peer(claim, pool, suspect->config->backup ? TIER_COUNT : TIER_BACKUP,
                   suspect->endpoint, now))
        return true;
    claim->tests_outage = false;
    read_request(claim, pool);
    return false;
}

static enum claim_result claim_in(struct claim *claim, const struct pool *pool, nanos now)
{
    if (claim->request)
        read_request(claim, pool);
    if (!has_place_for(claim, pool))
        return CLAIM_OUT_OF_RANGE;
    if (claim->tries == 0 && outage_test_is_due(pool, now) && test_for_outage(claim, pool, now))
        return CLAIM_GRANTED;

    /* A first try needs no lock, unless it would overtake someone. A retry goes by way of the queue
     * too, since that uses the newest declaration, and a reload may have come in between. */
    if (claim->tries == 0 && pool->state->waiting == 0) {
        enum claim_result result = choose_backend(claim, pool, now);
        if (result == CLAIM_GRANTED && pool_awaits_comparison(pool, now))
            compare_with_peer(claim, pool, now);
        if (result == CLAIM_GRANTED || result == CLAIM_NO_BACKEND)
            return result;
    }
    return queue_join(claim, pool, now);
}

enum claim_result claim_submit(struct claim *claim, const struct pool *first, nanos now)
{
    if (!claim->peers)
        claim->peers = first->state;
    for (claim->standard = 0; claim->standard < STANDARD_COUNT; claim->standard++) {
        for (const struct pool *pool = first; pool; pool = pool->fallback) {
            enum claim_result result = claim_in(claim, pool, now);
            if (result != CLAIM_NO_BACKEND)
                return result;
            if (key_never_moves(claim, pool))
                break;
        }
    }
    return CLAIM_NO_BACKEND;
}

void claim_remind(struct claim *claim, nanos now)
{
    struct pool_state *state = claim->queued_in;
    pthread_mutex_lock(&state->lock);
    if (state->queue.next == &claim->queue_link)
        queue_reconsider(state, now);
    pthread_mutex_unlock(&state->lock);
}

bool claim_withdraw(struct claim *claim)
{
    return queue_leave(claim);
}

void claim_abandon(struct claim *claim, nanos now)
{
    if (!queue_leave(claim))
        loop_recall(claim->loop, &claim->wake);
    lease_release(&claim->lease, now);
}

void claim_pin(struct claim *claim, const struct pool *pool, const struct backend *backend)
{
    struct endpoint *endpoint = backend->endpoint;
    record_hold(&endpoint->record);
    endpoint->active++;
    pool->state->picks++;
    claim->lease = (struct lease){.endpoint = endpoint, .cuts = endpoint->cuts};
    claim->connect_timeout = pool->config->timeouts.connect;
    claim->proxy_version = pool->config->send_proxy_protocol;
    claim->tries = MOST_RETRIES + 1;
}

void claim_take_over(struct claim *claim, struct claim *other)
{
    claim->lease = other->lease;
    claim->connect_timeout = other->connect_timeout;
    claim->proxy_version = other->proxy_version;
    claim->tries = other->tries;
    claim->peers = other->peers;
    memcpy(claim->token, other->token, sizeof claim->token);
    memcpy(claim->tried_ids, other->tried_ids, sizeof claim->tried_ids);
    memcpy(claim->tried_pools, other->tried_pools, sizeof claim->tried_pools);
    other->lease = (struct lease){0};
}
