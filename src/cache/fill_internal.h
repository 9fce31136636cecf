/* The inside of a fill, for the files of this folder. */
#pragma once

#include "cache/fill.h"

#define MAX_PURGED_TAGS 8

struct fill {
    struct list link; /* in its shard, for as long as it may be stored */
    struct cache *cache;
    struct cache_shard *shard;
    enum fill_state state;
    bool has_writer;
    bool is_joinable;
    bool replaces; /* a stored object, and so need not prove itself */
    struct wakeup *writer;
    struct list readers;

    struct object *object;
    unsigned origin_status;
    struct body *first; /* NULL once it will not be stored */
    struct body *last;
    uint64_t length;
    uint64_t received;

    size_t purged_tag_count; /* tags that were purged before its own were known */
    uint64_t purged_tags[MAX_PURGED_TAGS];

    uint64_t hash;
    uint64_t source;
    uint64_t variant; /* a hash of it, as far as that was known beforehand */
    size_t key_length;
    char key[];
};

/* These need the shard's lock. */
struct fill *fill_create(struct cache *cache, const struct query *query);
void fill_join(struct fill *fill, struct cache_reader *reader);
void shard_set_pass(struct cache_shard *shard, uint64_t hash, bool is_uncacheable);

/* Gives that lock up, and frees the fill if nobody is left. */
void fill_unlock(struct fill *fill);

static inline struct slice fill_key(const struct fill *fill)
{
    return (struct slice){fill->key, fill->key_length};
}
