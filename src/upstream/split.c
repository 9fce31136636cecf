#include "upstream/split.h"

#include "upstream/pool/comparison.h"
#include "upstream/pool/outage.h"
#include "upstream/sticky.h"

struct split_search {
    struct pick_request request;
    const struct pool_choice *choice;
    nanos now;
};

static bool is_untried(const struct pick_request *request, int index)
{
    return !(((const struct split_search *)request)->choice->tried & 1ULL << index);
}

static bool can_serve(const struct pick_request *request, int index)
{
    const struct split_search *search = (const struct split_search *)request;
    return is_untried(request, index) &&
           pool_can_serve(choice_pool(search->choice, index), search->now);
}

/* If every pool is down, one is picked anyway, because its all_down setting decides what happens.
 */
static int pick(const struct pool_choice *choice, struct slice key, _Atomic uint64_t *cursor,
                nanos now)
{
    const struct picker *picker = choice->target->picker;
    struct split_search search = {{key, cursor, .is_usable = can_serve}, choice, now};
    int index = picker_pick(picker, &search.request);
    search.request.is_usable = is_untried;
    return index != PICK_NONE ? index : picker_pick(picker, &search.request);
}

/* Returns PICK_NONE if the request has neither a valid sticky cookie nor a key. */
static int pick_by_request(const struct pool_choice *choice, nanos now)
{
    int index = sticky_pool_of_split(choice, now);
    if (index != PICK_NONE)
        return index;
    struct slice key = request_key(choice->request, &choice->target->key);
    return key.length > 0 ? pick(choice, key, NULL, now) : PICK_NONE;
}

const struct pool *split_chosen_by_request(const struct pool_choice *choice, nanos now)
{
    int index = pick_by_request(choice, now);
    return index == PICK_NONE ? NULL : choice_pool(choice, index);
}

/* Only a request's first pick advances the rotation, so a failover costs no other pool its turn. */
static int pick_next(const struct pool_choice *choice, nanos now)
{
    struct upstream_target *target = choice->target;
    _Atomic uint64_t copy = target->cursor;
    int index = pick_by_request(choice, now);
    return index != PICK_NONE
               ? index
               : pick(choice, choice->request->id, choice->tried ? &copy : &target->cursor, now);
}

/* Returns the endpoint of this pool that keeps failing the request, if every other backend of the
 * pool is failing too. Only another pool can then show whether the endpoint is at fault. */
static struct endpoint *endpoint_to_compare(const struct pool *pool, const struct request *request,
                                            const void *peer_group, nanos now)
{
    if (!pool_awaits_comparison(pool, now))
        return NULL;
    ARRAY_EACH (backend, pool->backends) {
        if (backend_is_serving(backend) && backend->endpoint->failure_streak == 0)
            return NULL;
    }
    struct request_signature signature = request_signature_of(request, peer_group);
    ARRAY_EACH (backend, pool->backends) {
        if (comparison_should_divert(backend->endpoint, signature))
            return backend->endpoint;
    }
    return NULL;
}

/* Returns `index`, or else the pool that gets this one request instead so that the two pools can be
 * compared. A pool with a backup or a fallback is compared with that, by selection.c. */
static int divert_to_compare(const struct pool_choice *choice, struct selection *selection,
                             int index, nanos now)
{
    const struct pool *pool = choice_pool(choice, index);
    if (pool_has_standby(pool))
        return index;

    const struct backend *suspect =
        outage_test_is_due(pool, now)
            ? outage_begin_test(pool, request_signature_of(choice->request, selection->peer_group),
                                now)
            : NULL;
    struct endpoint *compared =
        suspect ? suspect->endpoint
                : endpoint_to_compare(pool, choice->request, selection->peer_group, now);
    if (!compared)
        return index;

    struct pool_choice others = *choice;
    others.tried = 1ULL << index;
    int other = pick_next(&others, now);
    if (other == PICK_NONE || !pool_can_serve(choice_pool(choice, other), now))
        return index;
    selection->first_choice = selection->compared = compared;
    selection->tests_outage = suspect != NULL;
    return other;
}

const struct pool *split_next(struct pool_choice *choice, struct selection *selection,
                              bool may_divert, nanos now)
{
    selection->peer_group = choice_pool(choice, 0)->state;
    int index = pick_next(choice, now);
    if (index == PICK_NONE)
        return NULL;
    if (choice->tried == 0 && may_divert)
        index = divert_to_compare(choice, selection, index, now);

    const struct pool *pool = choice_pool(choice, index);
    choice->tried |= 1ULL << index;
    pool_record_try(pool, now);
    return pool;
}
