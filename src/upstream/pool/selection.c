#include "upstream/pool/selection.h"

#include "upstream/pool/choose.h"
#include "upstream/pool/comparison.h"
#include "upstream/pool/cookie.h"
#include "upstream/pool/outage.h"
#include "upstream/pool/queue.h"
#include "upstream/pool/shedding.h"

void selection_init(struct selection *selection, struct loop *loop,
                    void (*wake)(struct loop_message *), uint64_t seed)
{
    *selection = (struct selection){
        .loop = loop, .wake.deliver = wake, .random.state = seed, .priority = PRIORITY_NORMAL};
    list_init(&selection->queue_link);
    list_init(&selection->tie_link);
}

static bool covers_key(const struct selection *selection, const struct pool *pool)
{
    const struct picker_kind *kind = pool->config->balance;
    return !kind->covers_key ||
           kind->covers_key(tier_picker(&pool->tiers[TIER_MAIN], SIZE_MAX), selection->key);
}

static void read_request(struct selection *selection, const struct pool *pool)
{
    const struct pool_config *config = pool->config;
    const struct http_head *head = selection->request->head;
    selection->key =
        request_key(selection->request,
                    config->balance->uses_key ? &config->hash_key : &(struct key_source){0});
    selection->cookie = config->sticky.cookie && head
                            ? cookie_find(pool, &config->sticky, head, COOKIE_OF_OTHER_POOL).token
                            : slice_of("");
}

static bool may_be_compared(const struct selection *selection, const struct pool *pool)
{
    return selection->request && selection->request->head && !selection->pinned &&
           !selection->compared && selection->eligibility == ELIGIBLE_HEALTHY &&
           !key_never_moves(selection, pool);
}

/* Takes a lease without waiting, from `first_tier` or a later tier of the pool, or else from its
 * fallback pools. The outcome will judge `compared`. */
static bool select_peer(struct selection *selection, const struct pool *pool, int first_tier,
                        struct endpoint *compared, nanos now)
{
    selection->compared = compared;
    selection->first_tier = first_tier;
    bool is_granted = false;
    for (; pool && !is_granted; pool = pool->fallback) {
        read_request(selection, pool);
        is_granted = covers_key(selection, pool) &&
                     choose_backend(selection, pool, now) == SELECTION_GRANTED;
        selection->first_tier = TIER_MAIN;
    }
    if (is_granted)
        selection->first_choice = compared;
    else
        selection->compared = NULL;
    return is_granted;
}

/* If the backend just granted keeps failing this request and no peer has been tested with it, swaps
 * the lease for one on a peer. */
static void compare_with_peer(struct selection *selection, const struct pool *pool, nanos now)
{
    struct lease first = selection->lease;
    if (may_be_compared(selection, pool) && !first.is_trial &&
        comparison_should_divert(first.endpoint,
                                 request_signature_of(selection->request, selection->peer_group)) &&
        select_peer(selection, pool, TIER_MAIN, first.endpoint, now))
        lease_release(&first, now);
}

/* An outage test skips the queue, since backends that hang would keep the queue from emptying. */
static bool test_for_outage(struct selection *selection, const struct pool *pool, nanos now)
{
    if (!may_be_compared(selection, pool) || !pool_has_standby(pool))
        return false;
    const struct backend *suspect = outage_begin_test(
        pool, request_signature_of(selection->request, selection->peer_group), now);
    if (!suspect)
        return false;
    selection->tests_outage = true;
    if (select_peer(selection, pool, suspect->config->backup ? TIER_COUNT : TIER_BACKUP,
                    suspect->endpoint, now))
        return true;
    selection->tests_outage = false;
    read_request(selection, pool);
    return false;
}

static enum selection_result select_in_pool(struct selection *selection, const struct pool *pool,
                                            nanos now)
{
    if (selection->request)
        read_request(selection, pool);
    if (!covers_key(selection, pool))
        return SELECTION_OUT_OF_RANGE;
    shedding_check(pool->state, now);
    if (selection->tries == 0 && outage_test_is_due(pool, now) &&
        test_for_outage(selection, pool, now))
        return SELECTION_GRANTED;

    /* A first try needs no lock, unless it would overtake a queued client. A retry always goes
     * through the queue, because the queue uses the newest generation and there may have been a
     * reload since the first try. */
    if (selection->tries == 0 && pool->state->waiting == 0) {
        enum selection_result result = choose_backend(selection, pool, now);
        if (result == SELECTION_GRANTED && pool_awaits_comparison(pool, now))
            compare_with_peer(selection, pool, now);
        if (result == SELECTION_GRANTED || result == SELECTION_NO_BACKEND)
            return result;
    }
    return queue_join(selection, pool, now);
}

enum selection_result selection_submit(struct selection *selection, const struct pool *first,
                                       nanos now)
{
    if (!selection->peer_group)
        selection->peer_group = first->state;
    for (selection->eligibility = 0; selection->eligibility < ELIGIBILITY_COUNT;
         selection->eligibility++) {
        for (const struct pool *pool = first; pool; pool = pool->fallback) {
            enum selection_result result = select_in_pool(selection, pool, now);
            if (result != SELECTION_NO_BACKEND)
                return result;
            if (key_never_moves(selection, pool))
                break;
        }
    }
    return SELECTION_NO_BACKEND;
}

enum selection_result selection_resume(struct selection *selection, const struct pool *first,
                                       nanos now)
{
    if (selection->lease.endpoint)
        return SELECTION_GRANTED;
    return selection->refusal != SELECTION_UNDECIDED ? selection->refusal
                                                     : selection_submit(selection, first, now);
}

bool selection_submit_beside(struct selection *selection, const struct selection *other,
                             const struct pool *pool, nanos now)
{
    if (other->tries > MAX_RETRIES)
        return false;
    selection->peer_group = other->peer_group;
    selection->tries = other->tries;
    memcpy(selection->tried_ids, other->tried_ids, sizeof other->tried_ids);
    memcpy(selection->tried_pools, other->tried_pools, sizeof other->tried_pools);
    bool is_granted = choose_main_backend(selection, pool, now);
    selection->tries = MAX_RETRIES + 1;
    return is_granted;
}

bool selection_is_tied(const struct selection *selection, const struct pool *pool)
{
    return is_placed_by_key(selection, pool) || table_get(&pool->by_token, selection->cookie);
}

void selection_cancel(struct selection *selection, nanos now)
{
    if (!queue_leave(selection))
        loop_cancel(selection->loop, &selection->wake);
    lease_release(&selection->lease, now);
}

void selection_pin(struct selection *selection, const struct pool *pool,
                   const struct backend *backend)
{
    struct endpoint *endpoint = backend->endpoint;
    record_hold(&endpoint->record);
    endpoint->active++;
    pool->state->picks++;
    selection->lease = (struct lease){.endpoint = endpoint, .revocations = endpoint->revocations};
    selection_set_pool(selection, pool);
    selection->tries = MAX_RETRIES + 1;
}
