/* The three ways to one shard's objects: by the hash of the key, in the order of keys (a skip
 * list), and by tag. Objects carry their own links, so adding one cannot fail. The shard's lock
 * guards it. */
#pragma once

#include "cache/object.h"

struct index {
    size_t width;     /* of both tables: a power of two */
    unsigned resizes; /* each puts the chains in another order */
    struct object **buckets;
    struct tag_entry **tags;
    struct object *first[MAX_LEVELS];
};

static inline size_t index_size(size_t width)
{
    return width * (sizeof(struct object *) + sizeof(struct tag_entry *));
}

/* `index` may be zeroed. If this fails, it stays as it was. */
bool index_resize(struct index *index, size_t width);
void index_free(struct index *index);

void index_add(struct index *index, struct object *object);
void index_remove(struct index *index, struct object *object);

/* Chains that hold, among others, every object with that hash or tag; the newest comes first. */
static inline struct object *index_bucket(const struct index *index, uint64_t hash)
{
    return index->buckets[hash & (index->width - 1)];
}

static inline struct tag_entry *index_tag_bucket(const struct index *index, uint64_t tag)
{
    return index->tags[tag & (index->width - 1)];
}

/* The first whose key is not before `key`, or NULL. The rest follow by `later[0]`. */
struct object *index_seek(struct index *index, struct slice key);
