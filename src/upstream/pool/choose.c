#include "upstream/pool/choose.h"

#include "base/hash.h"
#include "upstream/pool/load.h"
#include "upstream/pool/share.h"

struct search {
    struct pick_request request;
    struct selection *selection;
    const struct pool *pool;
    const struct tier *tier;
    nanos now;
    size_t reach;    /* members past it are outside the subset */
    bool holds_back; /* slow starts, agents' percentages and bounded loads apply */
    bool ignores_strength;
    bool has_held_back;
};

static struct search *search_of(const struct pick_request *request)
{
    return CONTAINER_OF(request, struct search, request);
}

bool member_has_room(const struct backend *backend)
{
    unsigned max = backend->config->max_connections;
    return max == 0 || backend->endpoint->active < max;
}

static bool is_untried(const struct selection *selection, const struct backend *backend)
{
    const struct backend_state *backend = backend->endpoint->backend;
    for (unsigned i = 0; i < selection->tries; i++) {
        if (selection->tried_ids[i] == backend->id && selection->tried_pools[i] == backend->pool)
            return false;
    }
    return true;
}

static bool meets_standard(const struct search *search, const struct endpoint *endpoint)
{
    enum verdict verdict = endpoint->verdict;
    switch (search->selection->standard) {
    case STANDARD_HEALTHY:
        /* Only a first try may be a trial, or trials could use up a client's retries. */
        return verdict == VERDICT_UP &&
               endpoint->ejected_until <= (search->selection->tries == 0 ? search->now : 0);
    case STANDARD_EJECTED_TOO:
        return verdict == VERDICT_UP;
    default:
        return verdict != VERDICT_CHECKING;
    }
}

static inline bool backend_qualifies(const struct search *search, const struct backend *backend)
{
    return meets_standard(search, backend->endpoint) && backend->endpoint->duty != DUTY_DISABLED &&
           !backend->config->unresolved && is_untried(search->selection, backend);
}

static bool is_offered(const struct search *search, int index)
{
    return (size_t)index < search->reach && search->tier->items[index].endpoint->duty == DUTY_ON;
}

static inline bool qualifies(const struct pick_request *request, int index)
{
    const struct search *search = search_of(request);
    return is_offered(search, index) && backend_qualifies(search, &search->tier->items[index]);
}

/* The most that it may have in flight, or 0. */
static inline unsigned cap_of(const struct search *search, const struct backend *backend)
{
    unsigned max = backend->config->max_connections;
    if (!search->holds_back || search->pool->config->bounded_load == 0)
        return max;
    unsigned bound =
        MAX(1, share_bound(search->pool, (int)(search->tier - search->pool->tiers), backend));
    return max == 0 ? bound : MIN(max, bound);
}

/* A key's luck is its own, so that a ramp only ever brings keys home. */
static bool is_lucky(const struct search *search, const struct backend *backend, double strength)
{
    const struct pick_request *request = &search->request;
    uint64_t bits =
        search->pool->config->balance->uses_key
            ? hash_seeded(slice_of(backend->config->section.name), ~hash_bytes(request->key))
            : random_next(request->random);
    return fraction_of(bits) < strength;
}

static inline bool is_held_back(struct search *search, const struct backend *backend)
{
    if (!search->holds_back)
        return false;
    double strength = share_strength(search->pool, backend->endpoint, search->now);
    bool is_held =
        (strength < 1 && !search->ignores_strength && !is_lucky(search, backend, strength)) ||
        (search->pool->config->bounded_load > 0 &&
         backend->endpoint->active >= cap_of(search, backend));
    search->has_held_back |= is_held;
    return is_held;
}

static bool qualifies_with_room(const struct pick_request *request, int index)
{
    struct search *search = search_of(request);
    const struct backend *backend = &search->tier->items[index];
    return qualifies(request, index) && member_has_room(backend) && !is_held_back(search, backend);
}

static bool is_worth_awaiting(const struct search *search, const struct backend *backend)
{
    return backend->endpoint->verdict == VERDICT_CHECKING && !search->selection->is_impatient &&
           is_untried(search->selection, backend);
}

/* A key does not leave its backend for a check, nor move to a newcomer until that has
 * passed one. */
static bool could_own_key(const struct pick_request *request, int index)
{
    struct search *search = search_of(request);
    const struct backend *backend = &search->tier->items[index];
    if (is_worth_awaiting(search, backend) && !backend->endpoint->is_new)
        return is_offered(search, index);
    return qualifies(request, index) && !is_held_back(search, backend);
}

static bool anyone(const struct pick_request *request UNUSED, int index UNUSED)
{
    return true;
}

static struct standing standing_of(const struct pick_request *request, int index)
{
    const struct search *search = search_of(request);
    const struct endpoint *endpoint = search->tier->items[index].endpoint;
    struct standing standing = load_standing(search->pool, endpoint, search->now);
    if (standing.in_flight > 0)
        standing.in_flight /= MAX(0.01, share_strength(search->pool, endpoint, search->now));
    return standing;
}

static bool reserve_room(const struct search *search, const struct backend *backend)
{
    unsigned max = cap_of(search, backend);
    atomic_uint *active = &backend->endpoint->active;
    unsigned seen = *active;
    do {
        if (max != 0 && seen >= max)
            return false;
    } while (!atomic_compare_exchange_weak(active, &seen, seen + 1));
    return true;
}

/* A backend whose back-off has run out gets one client, not a crowd. */
static bool reserve_trial(const struct search *search, struct endpoint *endpoint,
                          nanos ejected_until)
{
    const struct pool_config *config = search->pool->config;
    nanos retry_at =
        search->now + MIN(config->timeouts.connect, config->passive_health.max_backoff);
    return ejected_until <= search->now &&
           atomic_compare_exchange_strong(&endpoint->ejected_until, &ejected_until, retry_at);
}

/* False if another thread was quicker. */
static bool take(const struct search *search, const struct backend *backend)
{
    struct selection *selection = search->selection;
    struct endpoint *endpoint = backend->endpoint;
    unsigned revocations = endpoint->revocations;
    nanos ejected_until = endpoint->ejected_until;
    bool is_trial = ejected_until != 0 && selection->standard == STANDARD_HEALTHY;
    if ((is_trial && !reserve_trial(search, endpoint, ejected_until)) ||
        !reserve_room(search, backend))
        return false;
    record_hold(&endpoint->record);
    atomic_fetch_add_explicit(&endpoint->picks, 1, memory_order_relaxed);
    search->pool->state->picks++;
    selection->lease = (struct lease){endpoint, revocations, is_trial, selection->tests_outage,
                                      selection->compared};
    if (selection->compared)
        record_hold(&selection->compared->record);
    memcpy(selection->token, backend->token, sizeof selection->token);
    selection->connect_timeout = search->pool->config->timeouts.connect;
    selection->proxy_version = search->pool->config->send_proxy_protocol;
    selection->tried_ids[selection->tries] = endpoint->backend->id;
    selection->tried_pools[selection->tries++] = endpoint->backend->pool;
    return true;
}

/* A backend that is only full, or not yet checked, is not down: it is worth waiting for. */
static enum selection_result why_none(const struct search *search)
{
    enum selection_result result = SELECTION_NO_BACKEND;
    for (size_t i = 0; i < search->tier->count; i++) {
        const struct backend *backend = &search->tier->items[i];
        if (backend->config->weight == 0 || !is_offered(search, (int)i))
            continue;
        /* In this order, a verdict that arrives between the two reads is still seen. */
        if (is_worth_awaiting(search, backend))
            result = SELECTION_WAITS_FOR_CHECK;
        else if (qualifies(&search->request, (int)i))
            return CLAIM_WAITS_FOR_ROOM;
    }
    return result;
}

/* Asked of a key's or a cookie's own backend, which it waits for rather than move. */
static bool must_wait_for(const struct search *search, const struct backend *backend)
{
    bool is_owed_to_earlier = list_is_linked(&search->selection->queue_link) &&
                              backend->endpoint->full_in_pass == search->pool->state->queue_pass;
    if (member_has_room(backend) && !is_owed_to_earlier)
        return false;
    if (search->pool->config->bounded_load > 0)
        return true; /* but it will take any other that has room first */
    search->selection->wanted = backend;
    return true;
}

static enum selection_result insist_on(const struct search *search, const struct backend *backend)
{
    /* In this order, a verdict that arrives between the two reads is still seen. */
    if (is_worth_awaiting(search, backend))
        return SELECTION_WAITS_FOR_CHECK;
    while (backend_qualifies(search, backend)) {
        if (must_wait_for(search, backend))
            return CLAIM_WAITS_FOR_ROOM;
        if (take(search, backend))
            return SELECTION_GRANTED;
        if (search->holds_back)
            break; /* another thread has just brought it to its bound */
    }
    return SELECTION_NO_BACKEND;
}

static enum selection_result ask_picker(struct search *search)
{
    const struct picker *picker = tier_picker(search->tier, search->reach);
    bool uses_key = is_placed_by_key(search->selection, search->pool);
    search->request.is_usable = uses_key ? could_own_key : qualifies_with_room;
    for (int index; (index = picker_pick(picker, &search->request)) != PICK_NONE;) {
        const struct backend *backend = &search->tier->items[index];
        enum selection_result result = uses_key                ? insist_on(search, backend)
                                       : take(search, backend) ? SELECTION_GRANTED
                                                               : SELECTION_NO_BACKEND;
        if (result != SELECTION_NO_BACKEND)
            return result;
    }
    return SELECTION_NO_BACKEND;
}

/* Holding back never leaves a client unserved. Each retry reaches one further past the subset. */
static enum selection_result choose_in_tier(struct search *search)
{
    const struct pool *pool = search->pool;
    const struct selection *selection = search->selection;
    bool has_subset = pool->config->subset > 0 && search->tier == &pool->tiers[TIER_MAIN];
    search->reach = has_subset ? pool->state->subset_reach + selection->tries : SIZE_MAX;
    search->holds_back = !pool->config->balance->has_no_shares;
    search->ignores_strength = false;
    enum selection_result result = ask_picker(search);
    search->ignores_strength = true;
    if (result == SELECTION_NO_BACKEND && search->has_held_back && pool->config->bounded_load > 0)
        result = ask_picker(search);
    search->holds_back = false;
    if (result == SELECTION_NO_BACKEND && search->has_held_back)
        result = ask_picker(search);
    if (result == SELECTION_NO_BACKEND && has_subset && selection->is_impatient) {
        search->reach = SIZE_MAX;
        result = ask_picker(search);
    }
    /* Under range, other backends are no use however well they are. */
    return result != SELECTION_NO_BACKEND || pool->config->balance->has_place_for
               ? result
               : why_none(search);
}

static enum selection_result choose_owner(struct search *search)
{
    search->request.is_usable = anyone;
    int owner = picker_pick(tier_picker(search->tier, SIZE_MAX), &search->request);
    return owner == PICK_NONE || !is_offered(search, owner)
               ? SELECTION_NO_BACKEND
               : insist_on(search, &search->tier->items[owner]);
}

static enum selection_result choose_pinned(const struct search *search)
{
    ARRAY_EACH (backend, search->pool->backends) {
        if (backend->endpoint == search->selection->pinned && backend->endpoint->duty == DUTY_ON)
            return insist_on(search, backend);
    }
    return SELECTION_NO_BACKEND;
}

enum selection_result choose_backend(struct selection *selection, const struct pool *pool,
                                     nanos now)
{
    selection->wanted = NULL;
    if (selection->standard == STANDARD_DOWN_TOO && pool->config->all_down != ALL_DOWN_TRY_ALL)
        return SELECTION_NO_BACKEND;
    struct search search = {
        .request = {.key = selection->key, .random = &selection->random, .standing = standing_of},
        .selection = selection,
        .pool = pool,
        .now = now,
        .reach = SIZE_MAX,
    };
    uint64_t random_key;
    if (pool->config->balance->uses_key && selection->key.length == 0) {
        random_key = random_next(&selection->random);
        search.request.key = (struct slice){(const char *)&random_key, sizeof random_key};
    }

    const struct backend *favourite = table_get(&pool->by_token, selection->cookie);
    enum selection_result result =
        selection->pinned ? choose_pinned(&search) : SELECTION_NO_BACKEND;
    /* A backup must lose its clients when the others return. */
    if (result == SELECTION_NO_BACKEND && favourite && !favourite->config->backup &&
        selection->first_tier == TIER_MAIN)
        result = insist_on(&search, favourite);
    for (int tier = selection->first_tier; tier < TIER_COUNT && result == SELECTION_NO_BACKEND;
         tier++) {
        search.tier = &pool->tiers[tier];
        search.request.ticket = &pool->state->tickets[tier];
        if (key_never_moves(selection, pool))
            return choose_owner(&search);
        result = choose_in_tier(&search);
    }
    return result;
}
