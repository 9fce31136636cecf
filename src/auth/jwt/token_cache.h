/* The tokens that one worker has verified, so that a repeated token costs a hash and a comparison.
 * The least recently used make room for new ones. One thread at a time may use a cache. */
#pragma once

#include "auth/jwt/claims.h"
#include "base/list.h"
#include "base/table.h"
#include "route/identity.h"

#define TOKEN_CACHE_SIZE (8 << 20) /* bytes */

struct verified_token {
    struct slice token;
    struct token_lifetime lifetime;
    bool is_permitted; /* it meets `require` */
    struct identity identity;
};

struct token_cache {
    struct table by_hash;
    struct list entries; /* the least recently used first */
    size_t size;
    uint64_t seed;
};

/* Clients must not know the seed. */
void token_cache_init(struct token_cache *cache, uint64_t seed);

/* Forgets every token, and frees all that the cache holds. It may be used again. */
void token_cache_clear(struct token_cache *cache);

/* Returns NULL if the token is not there. The result lasts until the cache next changes. */
const struct verified_token *token_cache_find(struct token_cache *cache, struct slice token);

/* Keeps a copy, unless memory runs out. */
void token_cache_add(struct token_cache *cache, const struct verified_token *verified);
