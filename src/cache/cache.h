/* One named cache, which outlives reloads. Its objects are spread over shards by key, each with a
 * lock of its own; no thread holds two. What takes long, which is purges, the disk and giving
 * memory back, is done by a thread of the cache's own, its keeper. */
#pragma once

#include "cache/bloom.h"
#include "cache/disk.h"
#include "cache/index.h"
#include "observe/counters.h"

#define CACHE_SHARDS 16
#define PASSES_PER_SHARD 128

/* A key whose last answer could not be shared, so that its requests need not wait for
 * each other. */
struct hit_for_pass {
    uint32_t hash;
    uint32_t until;
};

struct cache_shard {
    pthread_mutex_t lock;
    struct index index;
    struct list small_queue; /* each oldest first */
    struct list main_queue;
    _Atomic size_t count; /* the stats read it without the lock, which a purge may hold */
    struct bloom seen;    /* keys that were turned away while the cache was full */
    struct list fills;
    struct hit_for_pass passes[PASSES_PER_SHARD];
};

struct cache {
    struct record record;
    struct budget budget;
    _Atomic size_t size; /* 0 once it has left the file */
    _Atomic size_t max_object;
    _Atomic size_t small_queue_bytes; /* in bytes */
    _Atomic size_t freed_bytes;       /* bytes of the heap, since it was last trimmed */
    struct wakeup trim_wakeup;
    atomic_uint next_eviction_shard;
    uint64_t secret;          /* keys the hashes, so that no client can crowd one bucket */
    char loop_id[32];         /* for CDN-Loop */
    size_t overhead;          /* the control thread's */
    struct counters counters; /* with one row more, which all threads share */
    struct loop maintenance;
    struct disk_cache disk;
    struct cache_shard shards[CACHE_SHARDS];
};

/* For the control thread. A cache that is only held does nothing, which suits a model. */
void caches_init(struct registry *caches);
struct cache *cache_hold(struct registry *caches, const char *name, unsigned workers);
bool cache_start(struct cache *cache);

/* With NULL it is emptied. Its folder is set by folder_choose. */
void cache_configure(struct cache *cache, const struct cache_config *config);

/* Writes what its folder lacks and lets go of every object, once the workers have stopped. */
void cache_stop(struct cache *cache);

size_t cache_object_count(struct cache *cache);

/* The rest is for any thread. */

uint64_t cache_hash(const struct cache *cache, struct slice key);
void cache_count(struct cache *cache, enum cache_counter counter, uint64_t amount);

static inline struct cache_shard *cache_shard(struct cache *cache, uint64_t hash)
{
    return &cache->shards[hash >> 60];
}

static inline struct cache *cache_of(struct disk_cache *disk)
{
    return CONTAINER_OF(disk, struct cache, disk);
}

static inline bool cache_has_space(const struct cache *cache, size_t size)
{
    return cache->budget.used + size <= cache->size;
}

/* store.c. Evicts until there is room, and is called without a lock. */
bool cache_make_space(struct cache *cache, size_t size);

/* The same, and takes that room. NULL if there is none. */
struct body *cache_create_body(struct cache *cache, size_t capacity);

/* Keeps a body's gzip form beside it, if there is room. */
void cache_store_compressed(struct cache *cache, struct body *body, struct slice compressed);

/* Whether it has been neither evicted nor purged; and removing it if so. */
bool cache_contains(struct cache *cache, const struct object *object);
void cache_drop(struct cache *cache, struct object *object);

/* Removes every variant of a key at once, and voids its fetches. */
void cache_invalidate(struct cache *cache, struct slice key);

/* These need the lock of the object's shard. The first replaces the same variant. */
void shard_store(struct cache *cache, struct object *object);
void shard_drop(struct cache *cache, struct object *object);
struct object *shard_find_variant(struct cache *cache, const struct object *object);

/* Notes the key, and says whether it had been noted before. */
bool shard_has_seen(struct cache_shard *shard, uint64_t hash);

static inline bool object_has_key(const struct object *object, uint64_t hash, struct slice key)
{
    return object->hash == hash && slice_equal(object_text(object, TEXT_KEY), key);
}

static inline bool objects_are_same_variant(const struct object *a, const struct object *b)
{
    return object_has_key(a, b->hash, object_text(b, TEXT_KEY)) && a->source == b->source &&
           slice_equal(object_text(a, TEXT_VARIANT), object_text(b, TEXT_VARIANT));
}
