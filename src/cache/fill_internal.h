/* The fields of a fill, for use only within src/cache. The shard's lock guards them. */
#pragma once

#include "cache/fill.h"

#define MAX_PURGED_TAGS 8

struct fill {
    struct list link; /* in the shard's list while the response may still be stored */
    struct cache *cache;
    struct cache_shard *shard;
    enum fill_state state;
    bool has_writer;
    bool is_joinable;
    bool is_admitted; /* a full cache evicts for it: it replaces an object, or is asked for again */
    struct wakeup *writer;
    struct spill_waiter waiter; /* for the writer */
    struct list readers;

    struct object *object;
    unsigned origin_status;
    struct body *first; /* NULL once the response will not be stored */
    struct body *last;
    uint64_t length;
    uint64_t received;

    size_t purged_tag_count; /* tags that were purged before the head arrived */
    uint64_t purged_tags[MAX_PURGED_TAGS];

    uint64_t hash;
    uint64_t source;
    uint64_t variant; /* a hash of the variant that was expected before the head arrived */
    size_t key_length;
    char key[];
};

/* The caller must hold the shard's lock. */
struct fill *fill_create(struct cache *cache, const struct query *query);
void fill_join(struct fill *fill, struct cache_reader *reader);

/* Releases the shard's lock, and frees the fill if it has no writer and no readers. */
void fill_unlock(struct fill *fill);

static inline struct slice fill_key(const struct fill *fill)
{
    return (struct slice){fill->key, fill->key_length};
}
