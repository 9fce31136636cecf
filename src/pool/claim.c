#include "pool/claim.h"

#include "pool/choose.h"
#include "pool/comparison.h"
#include "pool/cookie.h"
#include "pool/queue.h"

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

/* If the backend just granted keeps failing this request and no peer has been given it, trades the
 * lease for a peer's that can be had at once. */
static void compare_with_peer(struct claim *claim, const struct pool *pool, nanos now)
{
    struct lease first = claim->lease;
    if (!claim->request || !claim->request->head || claim->pinned || claim->compared ||
        first.is_trial || claim->standard != STANDARD_HEALTHY || key_never_moves(claim, pool) ||
        !comparison_takes(first.server, work_of(claim->request, claim->peers)))
        return;
    claim->compared = first.server;
    for (; pool && pool->state->waiting == 0; pool = pool->fallback) {
        read_request(claim, pool);
        if (has_place_for(claim, pool) && choose_backend(claim, pool, now) == CLAIM_GRANTED) {
            claim->passed_over = first.server;
            lease_release(&first, now);
            return;
        }
    }
    claim->compared = NULL;
}

static enum claim_result claim_in(struct claim *claim, const struct pool *pool, nanos now)
{
    if (claim->request)
        read_request(claim, pool);
    if (!has_place_for(claim, pool))
        return CLAIM_OUT_OF_RANGE;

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

void claim_pin(struct claim *claim, const struct pool *pool, const struct member *member)
{
    struct server *server = member->server;
    record_hold(&server->record);
    server->active++;
    pool->state->picks++;
    claim->lease = (struct lease){server, server->cuts, false, NULL};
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
