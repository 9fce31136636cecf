/* Indexes one shard's objects in three ways: by the hash of the key, in key order (a skip list),
 * and by tag. The list nodes are inside the objects, so adding an object cannot fail. The shard's
 * lock guards the index. */
#pragma once

#include "cache/object.h"

struct index {
    size_t width;     /* of both tables: a power of two */
    unsigned resizes; /* counted because a resize reorders the chains */
    struct object **buckets;
    struct tag_entry **tags;
    struct object *first[MAX_LEVELS];
};

static inline size_t index_size(size_t width)
{
    return width * (sizeof(struct object *) + sizeof(struct tag_entry *));
}

/* `index` may be zeroed. On failure the index is unchanged. */
bool index_resize(struct index *index, size_t width);
void index_free(struct index *index);

void index_add(struct index *index, struct object *object);
void index_remove(struct index *index, struct object *object);

/* These return the hash chain for a key or a tag, newest first. A chain may hold other entries
 * too. */
static inline struct object *index_bucket(const struct index *index, uint64_t hash)
{
    return index->buckets[hash & (index->width - 1)];
}

static inline struct tag_entry *index_tag_bucket(const struct index *index, uint64_t tag)
{
    return index->tags[tag & (index->width - 1)];
}

/* Returns the first object whose key is not less than `key`, or NULL. `next[0]` leads to the
 * rest. */
struct object *index_seek(struct index *index, struct slice key);
