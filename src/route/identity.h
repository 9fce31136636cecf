/* Who a request has signed in as. Any thread may call this. */
#pragma once

#include "base/arena.h"

struct identity {
    struct slice authenticator; /* the name of the entry under `auth`; the auth step sets it */
    struct slice user;          /* may be empty; holds no NUL */
    struct slice claims;        /* for each claim its name, a NUL, its value as text, and a NUL */

    /* Equal for two requests only if a backend cannot tell their users apart, so the cache may give
     * one's response to the other. Empty if that is not known; nothing is then cached. */
    struct slice cache_key;
};

static inline struct identity identity_copy(const struct identity *identity, struct arena *arena)
{
    return (struct identity){ARENA_JOIN(arena, identity->authenticator),
                             ARENA_JOIN(arena, identity->user), ARENA_JOIN(arena, identity->claims),
                             ARENA_JOIN(arena, identity->cache_key)};
}

/* Returns the first claim of that name, or an empty slice. */
static inline struct slice identity_claim(const struct identity *identity, struct slice name)
{
    for (struct slice rest = identity->claims; rest.length > 0;) {
        bool is_wanted = slice_equal(slice_split(&rest, '\0'), name);
        struct slice value = slice_split(&rest, '\0');
        if (is_wanted)
            return value;
    }
    return slice_of("");
}
