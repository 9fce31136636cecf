/* Looks a request up in the disk tier, without ever blocking the worker. A file that the kernel has
 * in memory is opened at once, and any other by a disk thread. For the client's worker, which must
 * hold no shard's lock. */
#pragma once

#include "cache/fill.h"

struct disk_lookup {
    bool is_pending;       /* call again after the reader's wakeup */
    struct object *object; /* the request's variant, which the caller releases; or NULL */
    bool is_for_memory;    /* the object's body has been read, so that it can be kept in memory */
    bool is_checked;       /* the object's file has just been found intact and in memory */
    bool has_other_variants;
};

struct disk_lookup disk_look_up(struct disk_cache *disk, const struct query *query,
                                struct cache_reader *reader);

/* Ends the wait that the reader has after a pending lookup. */
void disk_end_wait(struct cache_reader *reader);
