/* Choosing among the pools of a split. */
#include "proxy/http/split.h"

#include "proxy/http/sticky.h"
#include "upstream/pool/comparison.h"
#include "upstream/pool/outage.h"

struct split_search {
    struct pick_request request;
    const struct exchange *exchange;
};

static bool is_untried(const struct pick_request *request, int index)
{
    return !(((const struct split_search *)request)->exchange->tried_pools & 1ULL << index);
}

static bool can_serve(const struct pick_request *request, int index)
{
    const struct exchange *exchange = ((const struct split_search *)request)->exchange;
    return is_untried(request, index) && pool_can_serve(exchange->route->split->pools[index],
                                                        worker_now(exchange_worker(exchange)));
}

/* When every pool is down, one is still asked, since its all_down decides. */
static int pick(const struct exchange *exchange, struct slice key, _Atomic uint64_t *ticket)
{
    const struct picker *picker = exchange->route->split->picker;
    struct split_search search = {{key, ticket, .is_usable = can_serve}, exchange};
    int index = picker_pick(picker, &search.request);
    search.request.is_usable = is_untried;
    return index != PICK_NONE ? index : picker_pick(picker, &search.request);
}

/* PICK_NONE if the request has neither a valid cookie nor a key. */
static int pick_by_request(struct exchange *exchange)
{
    int index = sticky_pool_of_split(exchange);
    if (index != PICK_NONE)
        return index;
    struct slice key = request_key(&exchange->request, &exchange->route->config->split_key);
    return key.length > 0 ? pick(exchange, key, NULL) : PICK_NONE;
}

const struct pool *split_chosen_by_request(struct exchange *exchange)
{
    int index = pick_by_request(exchange);
    return index == PICK_NONE ? NULL : exchange->route->split->pools[index];
}

/* The backend of this pool that keeps failing the request, if only another pool can show whether
 * that is its fault: every backend of its own is failing too. Otherwise NULL. */
static struct endpoint *endpoint_to_compare(const struct exchange *exchange,
                                            const struct pool *pool)
{
    if (!pool_awaits_comparison(pool, worker_now(exchange_worker(exchange))))
        return NULL;
    ARRAY_EACH (backend, pool->backends) {
        if (backend_is_serving(backend) && backend->endpoint->failure_streak == 0)
            return NULL;
    }
    struct request_signature signature =
        request_signature_of(&exchange->request, exchange->dial.selection.peer_group);
    ARRAY_EACH (backend, pool->backends) {
        if (comparison_should_divert(backend->endpoint, signature))
            return backend->endpoint;
    }
    return NULL;
}

/* The backend that this request judges if it is to test the pool for an outage. Otherwise NULL. */
static struct endpoint *suspect_of_outage(const struct exchange *exchange, const struct pool *pool)
{
    nanos now = worker_now(exchange_worker(exchange));
    if (!outage_test_is_due(pool, now))
        return NULL;
    const struct backend *suspect = outage_begin_test(
        pool, request_signature_of(&exchange->request, exchange->dial.selection.peer_group), now);
    return suspect ? suspect->endpoint : NULL;
}

/* Passing over a pool uses up nobody's turn. */
static int pick_next(struct exchange *exchange)
{
    struct split *split = exchange->route->split;
    _Atomic uint64_t spare_ticket = split->ticket;
    int index = pick_by_request(exchange);
    return index != PICK_NONE ? index
                              : pick(exchange, exchange->request_id,
                                     exchange->tried_pools ? &spare_ticket : &split->ticket);
}

/* Returns `index`, or the pool that gets this one request in its place, to compare the two. */
static int compare_across(struct exchange *exchange, int index)
{
    const struct split *split = exchange->route->split;
    const struct pool *pool = split->pools[index];
    if (pool_has_standby(pool))
        return index;
    struct endpoint *suspect = suspect_of_outage(exchange, pool);
    struct endpoint *endpoint = suspect ? suspect : endpoint_to_compare(exchange, pool);
    if (!endpoint)
        return index;
    exchange->tried_pools = 1ULL << index;
    int other = pick_next(exchange);
    exchange->tried_pools = 0;
    if (other == PICK_NONE ||
        !pool_can_serve(split->pools[other], worker_now(exchange_worker(exchange))))
        return index;
    exchange->dial.selection.first_choice = exchange->dial.selection.compared = endpoint;
    exchange->dial.selection.tests_outage = suspect != NULL;
    return other;
}

const struct pool *split_next(struct exchange *exchange)
{
    const struct split *split = exchange->route->split;
    exchange->dial.selection.peer_group = split->pools[0]->state;
    int index = pick_next(exchange);
    if (index == PICK_NONE)
        return NULL;
    if (exchange->tried_pools == 0 && !exchange->caching)
        index = compare_across(exchange, index);
    exchange->tried_pools |= 1ULL << index;
    pool_record_try(split->pools[index], worker_now(exchange_worker(exchange)));
    return split->pools[index];
}
