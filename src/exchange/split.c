/* Choosing among the pools of a split. */
#include "exchange/split.h"

#include "exchange/sticky.h"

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
    return is_untried(request, index) &&
           pool_can_serve(exchange->plan->split->pools[index], proxy_now(exchange_proxy(exchange)));
}

/* When every pool is down, one is still asked, since its all_down decides. */
static int pick(const struct exchange *exchange, struct slice key, _Atomic uint64_t *ticket)
{
    const struct picker *picker = exchange->plan->split->picker;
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
    struct slice key = request_key(&exchange->request, &exchange->plan->route->split_key);
    return key.length > 0 ? pick(exchange, key, NULL) : PICK_NONE;
}

const struct pool *split_chosen_by_request(struct exchange *exchange)
{
    int index = pick_by_request(exchange);
    return index == PICK_NONE ? NULL : exchange->plan->split->pools[index];
}

const struct pool *split_next(struct exchange *exchange)
{
    struct split *split = exchange->plan->split;
    _Atomic uint64_t spare_ticket = split->ticket; /* passing over a pool uses up nobody's turn */
    int index = pick_by_request(exchange);
    if (index == PICK_NONE)
        index = pick(exchange, exchange->request_id,
                     exchange->tried_pools ? &spare_ticket : &split->ticket);
    if (index == PICK_NONE)
        return NULL;
    exchange->tried_pools |= 1ULL << index;
    pool_note_try(split->pools[index], proxy_now(exchange_proxy(exchange)));
    return split->pools[index];
}
