/* The keys that tokens are verified with. A set is immutable once it has been read, and any thread
 * may then use, retain and release it. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/digest.h"
#include "base/macros.h"
#include "jose/algorithm.h"

#define MAX_KEYS 100
#define MAX_KEY_SET_MIB 1
#define MAX_KEY_SET_SIZE ((size_t)MAX_KEY_SET_MIB << 20)

struct key_set {
    atomic_uint refs;
    uint64_t serial;      /* no other set of this process has the same, and it is never 0 */
    struct digest source; /* of the bytes that it was read from */
    struct slice jwks;    /* those bytes, if a provider published them; otherwise empty */
    ARRAY_OF(struct jws_key) keys;
    struct arena arena;
};

/* Returns an empty set with one reference, or NULL. */
struct key_set *key_set_create(struct slice source);

/* Returns NULL, or why the key cannot be added. Its memory must be in the set's arena. */
const char *key_set_add(struct key_set *set, struct jws_key key);

/* Makes the set free the key. Returns the key, or NULL if that is NULL or memory runs out. */
EVP_PKEY *key_set_adopt(struct key_set *set, EVP_PKEY *key);

/* These two accept NULL. */
struct key_set *key_set_retain(struct key_set *set);
void key_set_release(struct key_set *set);

static inline bool key_set_has_secret(const struct key_set *set)
{
    ARRAY_EACH (key, set->keys) {
        if (!key->public_key)
            return true;
    }
    return false;
}
