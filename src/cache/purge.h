/* Removing objects, or marking them stale, at a cost that follows the number of matches. It is done
 * by the cache's keeper, and has reached the disk by the time that it is done. */
#pragma once

#include "base/text.h"
#include "io/loop.h"

struct cache;

struct selector {
    enum {
        SELECT_URL,
        SELECT_PREFIX, /* an empty one selects all */
        SELECT_TAG,
    } kind;
    struct slice text;
};

struct purge {
    struct cache *cache;
    ARRAY_OF(struct selector) selectors;
    bool is_soft;

    size_t count;
    int disk_error; /* EBUSY if the folder has gone to another process */
};

/* For the keeper's thread. It is given a purge. */
void purge_run(void *argument);

/* Returns whether it was done in full. */
bool purge_report(const struct purge *purge, struct text *out);

static inline bool selector_matches_key(const struct selector *selector, struct slice key)
{
    if (selector->kind == SELECT_PREFIX)
        key.length = MIN(key.length, selector->text.length);
    return slice_equal(key, selector->text);
}
