/* A pool as one generation declares it, joined to the state that outlives it. It is immutable, and
 * only the control thread creates, activates and frees it. */
#pragma once

#include "config/config.h"
#include "upstream/pool/shared_picker.h"
#include "upstream/pool/state.h"

#define STICKY_TOKEN_LENGTH 16
#define COOKIE_SUFFIX_LENGTH 9

struct backend {
    const struct backend_config *config;
    struct endpoint *endpoint;
    size_t rank;                     /* in this daemon's order of preference, with a subset */
    char token[STICKY_TOKEN_LENGTH]; /* the value of its cookie, in a sticky pool */
};

#define MAX_TIER_PICKERS 8

/* The ordinary backends, or the backups. Indexes are those of the picker. With a subset they are in
 * this daemon's order of preference, and there are pickers over ever longer runs from the start, so
 * that a pick costs what it would in a pool of that size. Otherwise there is one. */
struct tier {
    struct backend *items;
    size_t count;
    struct shared_picker *pickers[MAX_TIER_PICKERS];
};

struct pool {
    const struct pool_config *config;
    struct pool_state *state;
    uint64_t generation; /* its number; set when the pool is activated */
    const struct pool *fallback;
    ARRAY_OF(struct backend) backends; /* in listed order */
    struct tier tiers[TIER_COUNT];
    struct table by_token;
    char (*alias_tokens)[STICKY_TOKEN_LENGTH]; /* by member, for its former name; if sticky */
    const struct pool *cookie_owner; /* an earlier pool with the same sticky.cookie, or NULL */
    char cookie_suffix[COOKIE_SUFFIX_LENGTH];
    char http_cookie_suffix[COOKIE_SUFFIX_LENGTH];
};

/* Changes nothing that traffic can see. `pool` is zeroed; even on failure, finish it. */
bool pool_init(struct pool *pool, const struct pool_config *config, struct registry *states,
               unsigned workers);

/* Completes a pool after pool_init. It can be slow, and touches nothing that the stats read. */
bool pool_build_tiers(struct pool *pool, uint64_t subset_seed);

/* Makes this the declaration in force, and voids whatever it makes untrue. */
void pool_activate(struct pool *pool, uint64_t generation, nanos now);

/* Retire all the pools of a generation before finishing any, since one may fall back on another. */
void pool_retire(struct pool *pool);
void pool_finish(struct pool *pool);

/* Any thread may call these. */

static inline bool backend_is_serving(const struct backend *backend)
{
    return backend->config->weight > 0 && endpoint_is_up(backend->endpoint) &&
           backend->endpoint->duty == DUTY_ON;
}

static inline bool tier_is_serving(const struct tier *tier)
{
    ARRAY_EACH (backend, *tier) {
        if (backend_is_serving(backend))
            return true;
    }
    return false;
}

/* Whether a fallback pool or a serving backup stands behind the main tier. */
static inline bool pool_has_standby(const struct pool *pool)
{
    return pool->fallback || tier_is_serving(&pool->tiers[TIER_BACKUP]);
}

/* A picker over at least the first `reach` members. */
const struct picker *tier_picker(const struct tier *tier, size_t subset_end);

/* Whether it, or a pool that it falls back on, has a backend worth trying. One that real traffic
 * finds failing is worth it only now and then, as counted by pool_note_try. */
bool pool_can_serve(const struct pool *pool, nanos now);
void pool_record_try(const struct pool *pool, nanos now);

/* The one of the pool and its fallbacks that the server is in. */
const struct pool *pool_containing(const struct pool *first, const struct endpoint *endpoint);

/* The pool's backend at this endpoint, or NULL if the pool does not list it. */
const struct backend *pool_find_backend(const struct pool *pool, const struct endpoint *endpoint);

/* TLS that expects the backend's name: the one that is set, or else the host of its address.
 * `backend` may be NULL. */
struct tls *backend_tls_connect(const struct backend_config *backend,
                                const struct endpoint *endpoint, struct tls_target target);

/* Spends one retry of the budget, if there is one. */
bool pool_allows_retry(const struct pool *pool, nanos now);
