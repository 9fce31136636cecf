/* Removes objects, or marks them stale. In memory that takes time in proportion to the number of
 * matches; disk/tier_purge.c does the same on disk. A purge runs on the cache's maintenance thread,
 * and syncs its changes to disk before it finishes. */
#pragma once

#include "base/text.h"
#include "io/loop.h"

struct cache;

struct selector {
    enum {
        SELECT_URL,
        SELECT_PREFIX, /* an empty prefix selects everything */
        SELECT_TAG,
    } kind;
    struct slice text;
};

struct purge {
    struct cache *cache;
    ARRAY_OF(struct selector) selectors;
    bool is_soft;

    size_t count;
    int disk_error; /* an errno, or 0; EBUSY if a new process has taken over the directory */
};

/* `argument` is a struct purge. Only the cache's maintenance thread may call this. */
void purge_run(void *argument);

/* Writes the result for the operator. Returns false if the purge did not reach the disk. */
bool purge_report(const struct purge *purge, struct text *out);

static inline bool selector_matches_key(const struct selector *selector, struct slice key)
{
    if (selector->kind == SELECT_PREFIX)
        key.length = MIN(key.length, selector->text.length);
    return slice_equal(key, selector->text);
}
