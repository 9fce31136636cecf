#include "upstream/pool/choose.h"

#include "base/hash.h"
#include "upstream/pool/backlog.h"
#include "upstream/pool/load.h"
#include "upstream/pool/share.h"
#include "upstream/pool/stall.h"

struct pool_search {
    struct pick_request request;
    struct selection *selection;
    const struct pool *pool;
    const struct tier *tier;
    nanos now;
    size_t subset_end; /* backends from this index on are outside the subset */
    bool throttles;    /* slow starts, agents' percentages and bounded loads apply */
    bool ignores_share_factor;
    bool has_throttled;
    bool steers; /* round backends that are at a limit which makes nobody wait */
    bool allows_stalled;
    bool has_avoided_stalled;
};

static struct pool_search *search_of(const struct pick_request *request)
{
    return CONTAINER_OF(request, struct pool_search, request);
}

const struct picker *tier_picker(const struct tier *tier, size_t subset_end)
{
    struct shared_picker *const *shared = tier->pickers;
    while ((*shared)->size < MIN(subset_end, tier->count))
        shared++;
    return (*shared)->picker;
}

/* The most leases that the backend may have, or 0 for no limit. See lease_orphan. */
static inline unsigned max_leases(const struct backend *backend)
{
    unsigned max = backend->config->max_connections;
    return max == 0 ? 0 : max + MIN(max, backend->endpoint->orphans);
}

static inline bool has_capacity(const struct backend *backend)
{
    unsigned max = max_leases(backend);
    return max == 0 || backend->endpoint->active < max;
}

bool backend_has_room(const struct backend *backend, nanos now)
{
    return has_capacity(backend) && !backlog_is_full(backend->endpoint, now);
}

static enum selection_result wait_for(const struct backend *backend, nanos now)
{
    return has_capacity(backend) && backlog_limit(backend->endpoint, now) != 0
               ? SELECTION_WAITS_FOR_LIMIT
               : SELECTION_WAITS_FOR_CAPACITY;
}

static bool is_due_for_trial(const struct endpoint *endpoint, nanos now)
{
    return endpoint->ejected_until <= now &&
           (!endpoint_is_stalled(endpoint) || stall_allows_request(endpoint, now));
}

static bool is_eligible(const struct pool_search *search, const struct endpoint *endpoint)
{
    enum verdict verdict = endpoint->verdict;
    switch (search->selection->eligibility) {
    case ELIGIBLE_HEALTHY:
        /* Only a first try may be a trial, or trials could use up a client's retries. */
        return verdict == VERDICT_UP &&
               (endpoint->ejected_until == 0 ||
                (search->selection->tries == 0 && is_due_for_trial(endpoint, search->now)));
    case ELIGIBLE_EJECTED_TOO:
        return verdict == VERDICT_UP;
    default:
        return verdict != VERDICT_CHECKING;
    }
}

static inline bool backend_qualifies(const struct pool_search *search,
                                     const struct backend *backend)
{
    return is_eligible(search, backend->endpoint) &&
           backend->endpoint->admin_state != ADMIN_STATE_DISABLED && !backend->config->unresolved &&
           !selection_has_tried(search->selection, backend);
}

static bool is_candidate(const struct pool_search *search, int index)
{
    return (size_t)index < search->subset_end &&
           search->tier->items[index].endpoint->admin_state == ADMIN_STATE_ENABLED;
}

static inline bool qualifies(const struct pick_request *request, int index)
{
    const struct pool_search *search = search_of(request);
    return is_candidate(search, index) && backend_qualifies(search, &search->tier->items[index]);
}

/* The most requests that the backend may have in flight, or 0 for no limit. */
static inline unsigned cap_of(const struct pool_search *search, const struct backend *backend)
{
    unsigned max = max_leases(backend);
    if (!search->throttles || search->pool->config->bounded_load == 0)
        return max;
    unsigned bound =
        MAX(1, share_bound(search->pool, (int)(search->tier - search->pool->tiers), backend));
    return max == 0 ? bound : MIN(max, bound);
}

/* Lets the fraction `factor` of the picks through. A hashed key always draws the same number, so a
 * slow start only ever moves keys to the backend, and never away again. */
static bool is_within_share(const struct pool_search *search, const struct backend *backend,
                            double factor)
{
    const struct pick_request *request = &search->request;
    uint64_t bits =
        search->pool->config->balance->uses_key
            ? hash_seeded(slice_of(backend->config->section.name), ~hash_bytes(request->key))
            : random_next(request->random);
    return fraction_of(bits) < factor;
}

static inline bool is_throttled(struct pool_search *search, const struct backend *backend)
{
    if (!search->throttles)
        return false;
    double factor = share_factor(search->pool, backend->endpoint, search->now);
    bool is_skipped = (factor < 1 && !search->ignores_share_factor &&
                       !is_within_share(search, backend, factor)) ||
                      (search->pool->config->bounded_load > 0 &&
                       backend->endpoint->active >= cap_of(search, backend));
    search->has_throttled |= is_skipped;
    return is_skipped;
}

/* An endpoint that is also ejected is left to is_eligible. */
static inline bool is_avoided(struct pool_search *search, const struct endpoint *endpoint)
{
    bool is_skipped = endpoint_is_stalled(endpoint) && !search->allows_stalled &&
                      endpoint->ejected_until == 0 && !stall_allows_request(endpoint, search->now);
    search->has_avoided_stalled |= is_skipped;
    return is_skipped;
}

static inline bool is_steered_round(struct pool_search *search, const struct endpoint *endpoint)
{
    bool is_skipped = search->steers && backlog_is_at_limit(endpoint, search->now);
    search->has_throttled |= is_skipped;
    return is_skipped;
}

static bool qualifies_with_capacity(const struct pick_request *request, int index)
{
    struct pool_search *search = search_of(request);
    const struct backend *backend = &search->tier->items[index];
    return qualifies(request, index) && !is_avoided(search, backend->endpoint) &&
           backend_has_room(backend, search->now) && !is_steered_round(search, backend->endpoint) &&
           !is_throttled(search, backend);
}

static bool should_await_check(const struct pool_search *search, const struct backend *backend)
{
    return backend->endpoint->verdict == VERDICT_CHECKING && !search->selection->skips_check_wait &&
           !selection_has_tried(search->selection, backend);
}

/* A key waits for its backend's health check rather than move. It does not move to a newly added
 * backend until that has passed a check. */
static bool could_own_key(const struct pick_request *request, int index)
{
    struct pool_search *search = search_of(request);
    const struct backend *backend = &search->tier->items[index];
    if (should_await_check(search, backend) && !backend->endpoint->is_new)
        return is_candidate(search, index);
    return qualifies(request, index) && !is_throttled(search, backend);
}

static bool accept_any(const struct pick_request *request UNUSED, int index UNUSED)
{
    return true;
}

static struct load_estimate estimate_load(const struct pick_request *request, int index)
{
    const struct pool_search *search = search_of(request);
    const struct endpoint *endpoint = search->tier->items[index].endpoint;
    struct load_estimate estimate = load_estimate_of(search->pool, endpoint, search->now);
    if (estimate.in_flight > 0)
        estimate.in_flight /= MAX(0.01, share_factor(search->pool, endpoint, search->now));
    return estimate;
}

static bool reserve_capacity(const struct pool_search *search, const struct backend *backend)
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

/* When an endpoint's back-off has run out, only one client gets to try the endpoint. */
static bool reserve_trial(const struct pool_search *search, struct endpoint *endpoint,
                          nanos ejected_until)
{
    const struct pool_config *config = search->pool->config;
    nanos retry_at =
        search->now + MIN(config->timeouts.connect, config->passive_health.max_backoff);
    return ejected_until <= search->now &&
           atomic_compare_exchange_strong(&endpoint->ejected_until, &ejected_until, retry_at);
}

/* Returns false if another thread took the trial or the last free slot first. */
static bool take_lease(const struct pool_search *search, const struct backend *backend)
{
    struct selection *selection = search->selection;
    struct endpoint *endpoint = backend->endpoint;
    unsigned revocations = endpoint->revocations;
    nanos ejected_until = endpoint->ejected_until;
    bool is_trial = ejected_until != 0 && selection->eligibility == ELIGIBLE_HEALTHY;
    if ((is_trial && !reserve_trial(search, endpoint, ejected_until)) ||
        !reserve_capacity(search, backend))
        return false;
    record_hold(&endpoint->record);
    search->pool->state->picks++;
    selection->lease = (struct lease){
        .endpoint = endpoint,
        .compared = selection->compared,
        .sent_at = search->now,
        .queued_for =
            list_is_linked(&selection->queue_link) ? search->now - selection->queued_at : 0,
        .number =
            (uint32_t)atomic_fetch_add_explicit(&endpoint->picks, 1, memory_order_relaxed) + 1,
        .revocations = revocations,
        .priority = selection->priority,
        .is_trial = is_trial,
        .tests_outage = selection->tests_outage,
        .is_followed = search->pool->config->overload == OVERLOAD_AUTO,
        .is_abandoned = selection->gave_up_after != 0,
        .is_capped = backend->config->max_connections != 0,
    };
    if (selection->lease.is_followed) {
        backlog_record_pick(&selection->lease, search->now);
        stall_record_pick(endpoint, search->now);
    }
    if (selection->compared)
        record_hold(&selection->compared->record);
    memcpy(selection->grant.token, backend->token, sizeof selection->grant.token);
    selection_set_pool(selection, search->pool);
    selection_record_try(selection, endpoint->backend);
    return true;
}

/* A backend that is only full, or not yet checked, is not down, so the client should wait for
 * it. */
static enum selection_result reason_for_no_pick(struct pool_search *search)
{
    enum selection_result result = SELECTION_NO_BACKEND;
    for (size_t i = 0; i < search->tier->count; i++) {
        const struct backend *backend = &search->tier->items[i];
        if (backend->config->weight == 0 || !is_candidate(search, (int)i))
            continue;
        /* In this order, a verdict that arrives between the two reads is still seen. */
        if (should_await_check(search, backend))
            result = SELECTION_WAITS_FOR_CHECK;
        else if (qualifies(&search->request, (int)i) && !is_avoided(search, backend->endpoint))
            return wait_for(backend, search->now);
    }
    return result;
}

/* Whether the backend that a key or a cookie names is full, or its free slot is owed to a client
 * further ahead in the queue. The client then waits rather than move. */
static bool must_wait_for(const struct pool_search *search, const struct backend *backend)
{
    bool is_owed_to_earlier = list_is_linked(&search->selection->queue_link) &&
                              backend->endpoint->full_in_scan == search->pool->state->queue_scan;
    if (backend_has_room(backend, search->now) && !is_owed_to_earlier)
        return false;
    if (search->pool->config->bounded_load > 0)
        return true; /* the client first tries any other backend that has capacity */
    search->selection->wanted = backend;
    return true;
}

static enum selection_result take_or_wait_for(const struct pool_search *search,
                                              const struct backend *backend)
{
    /* In this order, a verdict that arrives between the two reads is still seen. */
    if (should_await_check(search, backend))
        return SELECTION_WAITS_FOR_CHECK;
    while (backend_qualifies(search, backend)) {
        if (must_wait_for(search, backend))
            return wait_for(backend, search->now);
        if (take_lease(search, backend)) {
            search->selection->lease.is_tied = true;
            return SELECTION_GRANTED;
        }
        if (search->throttles)
            break; /* another thread has just filled the backend to its load bound */
    }
    return SELECTION_NO_BACKEND;
}

static enum selection_result run_picker(struct pool_search *search)
{
    const struct picker *picker = tier_picker(search->tier, search->subset_end);
    bool uses_key = is_placed_by_key(search->selection, search->pool);
    search->request.is_usable = uses_key ? could_own_key : qualifies_with_capacity;
    for (int index; (index = picker_pick(picker, &search->request)) != PICK_NONE;) {
        const struct backend *backend = &search->tier->items[index];
        enum selection_result result = uses_key ? take_or_wait_for(search, backend)
                                       : take_lease(search, backend) ? SELECTION_GRANTED
                                                                     : SELECTION_NO_BACKEND;
        if (result != SELECTION_NO_BACKEND)
            return result;
    }
    return SELECTION_NO_BACKEND;
}

/* If throttling or the subset leaves no backend, picks again without them. Each retry widens the
 * subset by one backend. */
static enum selection_result choose_in_tier(struct pool_search *search)
{
    const struct pool *pool = search->pool;
    const struct selection *selection = search->selection;
    bool has_subset = pool->config->subset > 0 && search->tier == &pool->tiers[TIER_MAIN];
    search->subset_end = has_subset ? pool->state->subset_end + selection->tries : SIZE_MAX;
    search->throttles = !pool->config->balance->has_no_shares;
    search->ignores_share_factor = false;
    search->steers = true;
    enum selection_result result = run_picker(search);
    search->ignores_share_factor = true;
    if (result == SELECTION_NO_BACKEND && search->has_throttled && pool->config->bounded_load > 0)
        result = run_picker(search);
    search->throttles = search->steers = false;
    if (result == SELECTION_NO_BACKEND && search->has_throttled)
        result = run_picker(search);
    if (result == SELECTION_NO_BACKEND && has_subset && selection->skips_check_wait) {
        search->subset_end = SIZE_MAX;
        result = run_picker(search);
    }
    /* With `balance: range` no other backend may take the key, so there is nothing to wait for. */
    return result != SELECTION_NO_BACKEND || pool->config->balance->covers_key
               ? result
               : reason_for_no_pick(search);
}

static enum selection_result choose_owner(struct pool_search *search)
{
    search->request.is_usable = accept_any;
    int owner = picker_pick(tier_picker(search->tier, SIZE_MAX), &search->request);
    return owner == PICK_NONE || !is_candidate(search, owner)
               ? SELECTION_NO_BACKEND
               : take_or_wait_for(search, &search->tier->items[owner]);
}

static enum selection_result choose_pinned(const struct pool_search *search)
{
    ARRAY_EACH (backend, search->pool->backends) {
        if (backend->endpoint == search->selection->pinned &&
            backend->endpoint->admin_state == ADMIN_STATE_ENABLED)
            return take_or_wait_for(search, backend);
    }
    return SELECTION_NO_BACKEND;
}

static inline struct pool_search begin_search(struct selection *selection, const struct pool *pool,
                                              nanos now)
{
    return (struct pool_search){
        .request = {.key = selection->key,
                    .random = &selection->random,
                    .estimate_load = estimate_load},
        .selection = selection,
        .pool = pool,
        .now = now,
        .subset_end = SIZE_MAX,
    };
}

/* A client with no key is given a random one, so that a hashing picker spreads such clients. */
static inline void ensure_key(struct pool_search *search, uint64_t *random_key)
{
    if (search->pool->config->balance->uses_key && search->request.key.length == 0) {
        *random_key = random_next(search->request.random);
        search->request.key = (struct slice){(const char *)random_key, sizeof *random_key};
    }
}

static inline void enter_tier(struct pool_search *search, int tier)
{
    search->tier = &search->pool->tiers[tier];
    search->request.cursor = &search->pool->state->cursors[tier];
}

bool choose_main_backend(struct selection *selection, const struct pool *pool, nanos now)
{
    struct pool_search search = begin_search(selection, pool, now);
    uint64_t random_key;
    ensure_key(&search, &random_key);
    enter_tier(&search, TIER_MAIN);
    return choose_in_tier(&search) == SELECTION_GRANTED;
}

enum selection_result choose_backend(struct selection *selection, const struct pool *pool,
                                     nanos now)
{
    selection->wanted = NULL;
    if (selection->eligibility == ELIGIBLE_DOWN_TOO && pool->config->all_down != ALL_DOWN_TRY_ALL)
        return SELECTION_NO_BACKEND;
    struct pool_search search = begin_search(selection, pool, now);
    uint64_t random_key;
    ensure_key(&search, &random_key);

    const struct backend *sticky = table_get(&pool->by_token, selection->cookie);
    enum selection_result result =
        selection->pinned ? choose_pinned(&search) : SELECTION_NO_BACKEND;
    /* A cookie for a backup is ignored, so that its clients go back when the main backends do. */
    if (result == SELECTION_NO_BACKEND && sticky && !sticky->config->backup &&
        selection->first_tier == TIER_MAIN)
        result = take_or_wait_for(&search, sticky);
    for (int tier = selection->first_tier; tier < TIER_COUNT && result == SELECTION_NO_BACKEND;
         tier++) {
        enter_tier(&search, tier);
        if (key_never_moves(selection, pool))
            return choose_owner(&search);
        result = choose_in_tier(&search);
        /* A stalled backend is not down, so it serves if its tier has no other. */
        if (result == SELECTION_NO_BACKEND && search.has_avoided_stalled) {
            search.allows_stalled = true;
            result = choose_in_tier(&search);
        }
    }
    return result;
}
