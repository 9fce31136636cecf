#include "upstream/pool/choose.h"

#include "base/hash.h"
#include "upstream/pool/load.h"
#include "upstream/pool/share.h"

struct search {
    struct pick_request request;
    struct claim *claim;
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

bool member_has_room(const struct member *member)
{
    unsigned most = member->config->max_connections;
    return most == 0 || member->server->active < most;
}

static bool is_untried(const struct claim *claim, const struct member *member)
{
    const struct backend *backend = member->server->backend;
    for (unsigned i = 0; i < claim->tries; i++) {
        if (claim->tried_ids[i] == backend->id && claim->tried_pools[i] == backend->pool)
            return false;
    }
    return true;
}

static bool meets_standard(const struct search *search, const struct server *server)
{
    enum verdict verdict = server->verdict;
    switch (search->claim->standard) {
    case STANDARD_HEALTHY:
        /* Only a first try may be a trial, or trials could use up a client's retries. */
        return verdict == VERDICT_UP &&
               server->ejected_until <= (search->claim->tries == 0 ? search->now : 0);
    case STANDARD_EJECTED_TOO:
        return verdict == VERDICT_UP;
    default:
        return verdict != VERDICT_CHECKING;
    }
}

static inline bool member_qualifies(const struct search *search, const struct member *member)
{
    return meets_standard(search, member->server) && member->server->duty != DUTY_DISABLED &&
           !member->config->unresolved && is_untried(search->claim, member);
}

static bool is_offered(const struct search *search, int index)
{
    return (size_t)index < search->reach && search->tier->items[index].server->duty == DUTY_ON;
}

static inline bool qualifies(const struct pick_request *request, int index)
{
    const struct search *search = search_of(request);
    return is_offered(search, index) && member_qualifies(search, &search->tier->items[index]);
}

/* The most that it may have in flight, or 0. */
static inline unsigned cap_of(const struct search *search, const struct member *member)
{
    unsigned most = member->config->max_connections;
    if (!search->holds_back || search->pool->config->bounded_load == 0)
        return most;
    unsigned bound =
        MAX(1, share_bound(search->pool, (int)(search->tier - search->pool->tiers), member));
    return most == 0 ? bound : MIN(most, bound);
}

/* A key's luck is its own, so that a ramp only ever brings keys home. */
static bool is_lucky(const struct search *search, const struct member *member, double strength)
{
    const struct pick_request *request = &search->request;
    uint64_t bits =
        search->pool->config->balance->uses_key
            ? hash_seeded(slice_of(member->config->origin.name), ~hash_bytes(request->key))
            : random_next(request->random);
    return fraction_of(bits) < strength;
}

static inline bool is_held_back(struct search *search, const struct member *member)
{
    if (!search->holds_back)
        return false;
    double strength = share_strength(search->pool, member->server, search->now);
    bool is_held =
        (strength < 1 && !search->ignores_strength && !is_lucky(search, member, strength)) ||
        (search->pool->config->bounded_load > 0 &&
         member->server->active >= cap_of(search, member));
    search->has_held_back |= is_held;
    return is_held;
}

static bool qualifies_with_room(const struct pick_request *request, int index)
{
    struct search *search = search_of(request);
    const struct member *member = &search->tier->items[index];
    return qualifies(request, index) && member_has_room(member) && !is_held_back(search, member);
}

static bool is_worth_awaiting(const struct search *search, const struct member *member)
{
    return member->server->verdict == VERDICT_CHECKING && !search->claim->is_impatient &&
           is_untried(search->claim, member);
}

/* A key does not leave its backend for a check, nor move to a newcomer until that has
 * passed one. */
static bool could_own_key(const struct pick_request *request, int index)
{
    struct search *search = search_of(request);
    const struct member *member = &search->tier->items[index];
    if (is_worth_awaiting(search, member) && !member->server->is_newcomer)
        return is_offered(search, index);
    return qualifies(request, index) && !is_held_back(search, member);
}

static bool anyone(const struct pick_request *request UNUSED, int index UNUSED)
{
    return true;
}

static struct standing standing_of(const struct pick_request *request, int index)
{
    const struct search *search = search_of(request);
    const struct server *server = search->tier->items[index].server;
    struct standing standing = load_standing(search->pool, server, search->now);
    if (standing.in_flight > 0)
        standing.in_flight /= MAX(0.01, share_strength(search->pool, server, search->now));
    return standing;
}

static bool reserve_room(const struct search *search, const struct member *member)
{
    unsigned most = cap_of(search, member);
    atomic_uint *active = &member->server->active;
    unsigned seen = *active;
    do {
        if (most != 0 && seen >= most)
            return false;
    } while (!atomic_compare_exchange_weak(active, &seen, seen + 1));
    return true;
}

/* A backend whose back-off has run out gets one client, not a crowd. */
static bool reserve_trial(const struct search *search, struct server *server, nanos ejected_until)
{
    const struct pool_config *config = search->pool->config;
    nanos retry_at =
        search->now + MIN(config->timeouts.connect, config->passive_health.max_backoff);
    return ejected_until <= search->now &&
           atomic_compare_exchange_strong(&server->ejected_until, &ejected_until, retry_at);
}

/* False if another thread was quicker. */
static bool take(const struct search *search, const struct member *member)
{
    struct claim *claim = search->claim;
    struct server *server = member->server;
    unsigned cuts = server->cuts;
    nanos ejected_until = server->ejected_until;
    bool is_trial = ejected_until != 0 && claim->standard == STANDARD_HEALTHY;
    if ((is_trial && !reserve_trial(search, server, ejected_until)) ||
        !reserve_room(search, member))
        return false;
    record_hold(&server->record);
    atomic_fetch_add_explicit(&server->picks, 1, memory_order_relaxed);
    search->pool->state->picks++;
    claim->lease = (struct lease){server, cuts, is_trial, claim->tests_outage, claim->compared};
    if (claim->compared)
        record_hold(&claim->compared->record);
    memcpy(claim->token, member->token, sizeof claim->token);
    claim->connect_timeout = search->pool->config->timeouts.connect;
    claim->proxy_version = search->pool->config->send_proxy_protocol;
    claim->tried_ids[claim->tries] = server->backend->id;
    claim->tried_pools[claim->tries++] = server->backend->pool;
    return true;
}

/* A backend that is only full, or not yet checked, is not down: it is worth waiting for. */
static enum claim_result why_none(const struct search *search)
{
    enum claim_result result = CLAIM_NO_BACKEND;
    for (size_t i = 0; i < search->tier->count; i++) {
        const struct member *member = &search->tier->items[i];
        if (member->config->weight == 0 || !is_offered(search, (int)i))
            continue;
        /* In this order, a verdict that arrives between the two reads is still seen. */
        if (is_worth_awaiting(search, member))
            result = CLAIM_WAITS_FOR_CHECK;
        else if (qualifies(&search->request, (int)i))
            return CLAIM_WAITS_FOR_ROOM;
    }
    return result;
}

/* Asked of a key's or a cookie's own backend, which it waits for rather than move. */
static bool must_wait_for(const struct search *search, const struct member *member)
{
    bool is_owed_to_earlier = list_is_linked(&search->claim->queue_link) &&
                              member->server->full_in_pass == search->pool->state->queue_pass;
    if (member_has_room(member) && !is_owed_to_earlier)
        return false;
    if (search->pool->config->bounded_load > 0)
        return true; /* but it will take any other that has room first */
    search->claim->wanted = member;
    return true;
}

static enum claim_result insist_on(const struct search *search, const struct member *member)
{
    /* In this order, a verdict that arrives between the two reads is still seen. */
    if (is_worth_awaiting(search, member))
        return CLAIM_WAITS_FOR_CHECK;
    while (member_qualifies(search, member)) {
        if (must_wait_for(search, member))
            return CLAIM_WAITS_FOR_ROOM;
        if (take(search, member))
            return CLAIM_GRANTED;
        if (search->holds_back)
            break; /* another thread has just brought it to its bound */
    }
    return CLAIM_NO_BACKEND;
}

static enum claim_result ask_picker(struct search *search)
{
    const struct picker *picker = tier_picker(search->tier, search->reach);
    bool uses_key = is_placed_by_key(search->claim, search->pool);
    search->request.is_usable = uses_key ? could_own_key : qualifies_with_room;
    for (int index; (index = picker_pick(picker, &search->request)) != PICK_NONE;) {
        const struct member *member = &search->tier->items[index];
        enum claim_result result = uses_key               ? insist_on(search, member)
                                   : take(search, member) ? CLAIM_GRANTED
                                                          : CLAIM_NO_BACKEND;
        if (result != CLAIM_NO_BACKEND)
            return result;
    }
    return CLAIM_NO_BACKEND;
}

/* Holding back never leaves a client unserved. Each retry reaches one further past the subset. */
static enum claim_result choose_in_tier(struct search *search)
{
    const struct pool *pool = search->pool;
    const struct claim *claim = search->claim;
    bool has_subset = pool->config->subset > 0 && search->tier == &pool->tiers[TIER_MAIN];
    search->reach = has_subset ? pool->state->subset_reach + claim->tries : SIZE_MAX;
    search->holds_back = !pool->config->balance->has_no_shares;
    search->ignores_strength = false;
    enum claim_result result = ask_picker(search);
    search->ignores_strength = true;
    if (result == CLAIM_NO_BACKEND && search->has_held_back && pool->config->bounded_load > 0)
        result = ask_picker(search);
    search->holds_back = false;
    if (result == CLAIM_NO_BACKEND && search->has_held_back)
        result = ask_picker(search);
    if (result == CLAIM_NO_BACKEND && has_subset && claim->is_impatient) {
        search->reach = SIZE_MAX;
        result = ask_picker(search);
    }
    /* Under range, other backends are no use however well they are. */
    return result != CLAIM_NO_BACKEND || pool->config->balance->has_place_for ? result
                                                                              : why_none(search);
}

static enum claim_result choose_owner(struct search *search)
{
    search->request.is_usable = anyone;
    int owner = picker_pick(tier_picker(search->tier, SIZE_MAX), &search->request);
    return owner == PICK_NONE || !is_offered(search, owner)
               ? CLAIM_NO_BACKEND
               : insist_on(search, &search->tier->items[owner]);
}

static enum claim_result choose_pinned(const struct search *search)
{
    ARRAY_EACH (member, search->pool->members) {
        if (member->server == search->claim->pinned && member->server->duty == DUTY_ON)
            return insist_on(search, member);
    }
    return CLAIM_NO_BACKEND;
}

enum claim_result choose_backend(struct claim *claim, const struct pool *pool, nanos now)
{
    claim->wanted = NULL;
    if (claim->standard == STANDARD_DOWN_TOO && pool->config->all_down != ALL_DOWN_TRY_ALL)
        return CLAIM_NO_BACKEND;
    struct search search = {
        .request = {.key = claim->key, .random = &claim->random, .standing = standing_of},
        .claim = claim,
        .pool = pool,
        .now = now,
        .reach = SIZE_MAX,
    };
    uint64_t random_key;
    if (pool->config->balance->uses_key && claim->key.length == 0) {
        random_key = random_next(&claim->random);
        search.request.key = (struct slice){(const char *)&random_key, sizeof random_key};
    }

    const struct member *favourite = table_get(&pool->by_token, claim->cookie);
    enum claim_result result = claim->pinned ? choose_pinned(&search) : CLAIM_NO_BACKEND;
    /* A backup must lose its clients when the others return. */
    if (result == CLAIM_NO_BACKEND && favourite && !favourite->config->backup &&
        claim->first_tier == TIER_MAIN)
        result = insist_on(&search, favourite);
    for (int tier = claim->first_tier; tier < TIER_COUNT && result == CLAIM_NO_BACKEND; tier++) {
        search.tier = &pool->tiers[tier];
        search.request.ticket = &pool->state->tickets[tier];
        if (key_never_moves(claim, pool))
            return choose_owner(&search);
        result = choose_in_tier(&search);
    }
    return result;
}
