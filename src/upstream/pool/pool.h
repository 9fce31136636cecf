/* A pool as one generation configures it, joined to the state that outlives the generation. A pool
 * is immutable, and only the control thread creates, activates and frees it. */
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

/* The main backends, or the backups, indexed as the picker indexes them. Without a subset there is
 * one picker. With a subset the backends are in this daemon's order of preference, and the pickers
 * cover ever longer prefixes of the list, so that a pick costs what it would in a pool of the
 * subset's size. */
struct tier {
    struct backend *items;
    size_t count;
    struct shared_picker *pickers[MAX_TIER_PICKERS];
};

struct pool {
    const struct pool_config *config;
    struct pool_state *state;
    uint64_t generation; /* set when the pool is activated */
    const struct pool *fallback;
    ARRAY_OF(struct backend) backends; /* in listed order */
    struct tier tiers[TIER_COUNT];
    struct table by_token;
    char (*alias_tokens)[STICKY_TOKEN_LENGTH]; /* by backend: the token of its former name */
    const struct pool *cookie_owner; /* an earlier pool with the same sticky.cookie, or NULL */
    char cookie_suffix[COOKIE_SUFFIX_LENGTH];
    char http_cookie_suffix[COOKIE_SUFFIX_LENGTH];
};

/* Changes nothing that traffic can see. `pool` must be zeroed. Call pool_finish even on failure. */
bool pool_init(struct pool *pool, const struct pool_config *config, struct registry *states,
               unsigned workers);

/* Completes a pool after pool_init. It can be slow, and touches nothing that the stats read. */
bool pool_build_tiers(struct pool *pool, uint64_t subset_seed);

/* Makes this the pool's current configuration, and forgets the state that no longer holds. */
void pool_activate(struct pool *pool, uint64_t generation, nanos now);

/* Retire all the pools of a generation before finishing any, since one may fall back on another. */
void pool_retire(struct pool *pool);
void pool_finish(struct pool *pool);

/* Any thread may call these. */

static inline bool backend_is_serving(const struct backend *backend)
{
    return backend->config->weight > 0 && endpoint_is_up(backend->endpoint) &&
           backend->endpoint->admin_state == ADMIN_STATE_ENABLED;
}

static inline bool tier_is_serving(const struct tier *tier)
{
    ARRAY_EACH (backend, *tier) {
        if (backend_is_serving(backend))
            return true;
    }
    return false;
}

/* Whether the pool has a fallback pool or a serving backup. */
static inline bool pool_has_standby(const struct pool *pool)
{
    return pool->fallback || tier_is_serving(&pool->tiers[TIER_BACKUP]);
}

/* Whether the pool or one of its fallbacks has a backend worth trying. A backend that is failing
 * real traffic is worth trying only once per back-off, which pool_record_try starts. */
bool pool_can_serve(const struct pool *pool, nanos now);
void pool_record_try(const struct pool *pool, nanos now);

/* Returns `first` or the fallback of it that the endpoint belongs to. */
const struct pool *pool_containing(const struct pool *first, const struct endpoint *endpoint);

/* The pool's backend at this endpoint, or NULL if the pool does not list it. */
const struct backend *pool_find_backend(const struct pool *pool, const struct endpoint *endpoint);

/* Starts a TLS client that expects the configured server name, or else the host of the backend's
 * address. `backend` may be NULL. */
struct tls *backend_tls_connect(const struct backend_config *backend,
                                const struct endpoint *endpoint, struct tls_target target);

/* The same for a server that is not a backend. `host` is NULL if it has only an address. */
struct tls *host_tls_connect(const char *host, const struct address *address,
                             struct tls_target target);

/* Spends one retry from the pool's budget. Returns false if none is left, or if the pool is
 * under pressure. */
bool pool_allows_retry(const struct pool *pool, nanos now);
