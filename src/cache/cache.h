/* One named cache, which outlives reloads. The objects in memory are spread over shards by key.
 * Each shard has its own lock, and no thread holds two. The cache's maintenance thread does the
 * slow work: purges, writing files and returning memory to the system. */
#pragma once

#include "base/hash.h"
#include "cache/bloom.h"
#include "cache/disk/disk.h"
#include "cache/index.h"
#include "cache/spill.h"
#include "observe/counters.h"

#define CACHE_SHARDS 16
#define HIT_FOR_PASS_SLOTS 128

/* A key whose last response was uncacheable, so that its requests are not collapsed. */
struct hit_for_pass {
    uint32_t hash;
    uint32_t until;
};

struct cache_shard {
    pthread_mutex_t lock;
    struct index index;
    struct list small_queue; /* every queue is oldest first */
    struct list main_queue;
    struct list bulk_queue; /* takes the main queue's place for objects of a mebibyte or more */
    size_t main_count;
    size_t bulk_count;
    size_t bulk_credit;   /* shares evictions between the main queue and the bulk queue */
    _Atomic size_t count; /* atomic, so that stats need not wait for the lock */
    struct bloom seen;    /* keys that were not admitted while the cache was full */
    struct list fills;
    struct hit_for_pass hit_for_pass[HIT_FOR_PASS_SLOTS];
};

struct cache {
    struct record record;
    struct budget budget;
    _Atomic size_t size; /* 0 once a reload has removed the cache */
    _Atomic size_t max_object;
    _Atomic size_t small_queue_bytes;
    _Atomic size_t main_queue_bytes;
    _Atomic size_t bulk_queue_bytes;
    atomic_uint open_files;     /* held by stored objects, whose bodies wait to be copied */
    _Atomic size_t freed_bytes; /* heap bytes freed since the last trim */
    struct wakeup trim_wakeup;
    atomic_uint next_eviction_shard;
    uint64_t secret;          /* seeds the hashes, so that no client can flood one bucket */
    char loop_id[32];         /* for CDN-Loop */
    size_t overhead;          /* bytes of the tables; used only by the control thread */
    struct counters counters; /* has an extra row, which all threads share */
    struct loop maintenance;
    struct disk_cache disk;
    struct spill spill;
    struct cache_shard shards[CACHE_SHARDS];
};

/* The control thread calls the functions down to cache_object_count. A cache starts no thread until
 * cache_start. */
void caches_init(struct registry *caches);
struct cache *cache_hold(struct registry *caches, const char *name, unsigned workers);
bool cache_start(struct cache *cache);

/* A NULL `config` empties the cache. The directory is set separately, by disk_set_path. */
void cache_configure(struct cache *cache, const struct cache_config *config);

/* Writes unwritten objects to disk and empties the cache. Call it after the workers have
 * stopped. */
void cache_stop(struct cache *cache);

size_t cache_object_count(struct cache *cache);

/* Any thread may call the functions below. */

static inline uint64_t cache_hash(const struct cache *cache, struct slice key)
{
    return hash_seeded(key, cache->secret);
}

static inline void cache_count(struct cache *cache, enum cache_counter counter, uint64_t amount)
{
    struct counters *counters = &cache->counters;
    atomic_fetch_add_explicit(
        &counters->cells[(size_t)(counters->workers - 1) * counters->stride + counter], amount,
        memory_order_relaxed);
}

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

/* Evicts objects until `size` bytes are free, or returns false. It gives up early if the space is
 * taken by bodies that eviction cannot free. The caller must hold no shard lock. */
bool cache_make_space(struct cache *cache, size_t size);

/* Makes space for a body and allocates it. Returns NULL if there is no space. */
struct body *cache_create_body(struct cache *cache, size_t capacity);

/* Counts heap memory that has been freed, and schedules a trim of the heap once there is enough. */
void cache_count_freed(struct cache *cache, size_t size);

/* Stores a body's compressed copy beside it, if there is space. */
void cache_store_compressed(struct cache *cache, struct body *body, enum coding coding,
                            struct slice compressed);

/* Whether the object is still stored, in memory or on disk. For this function and cache_drop, a
 * sliced object and its renewals are one, since they lead to the same slices. */
bool cache_contains(struct cache *cache, const struct object *object);

/* cache_drop removes an object from both tiers. cache_evict removes it only from memory. */
void cache_drop(struct cache *cache, struct object *object);
void cache_evict(struct cache *cache, struct object *object);

/* Removes every variant of a key, and stops fills in progress from storing that key. */
void cache_invalidate(struct cache *cache, struct slice key);

/* The caller must hold the lock of the object's shard. shard_store replaces any object that is the
 * same variant. It returns false if the cache has been removed, or the body is detached. */
bool shard_store(struct cache *cache, struct object *object);
void shard_drop(struct cache *cache, struct object *object);
struct object *shard_find_variant(struct cache *cache, const struct object *object);

/* Records a key's hash, and returns whether it was recorded before. */
bool shard_has_seen(struct cache_shard *shard, uint64_t hash);

/* These record and tell whether a key's last response was uncacheable. The record expires. */
void shard_set_hit_for_pass(struct cache_shard *shard, uint64_t hash, bool is_uncacheable);
bool shard_is_hit_for_pass(struct cache_shard *shard, uint64_t hash, nanos now);

static inline bool object_has_key(const struct object *object, uint64_t hash, struct slice key)
{
    return object->hash == hash && slice_equal(object_text(object, TEXT_KEY), key);
}

static inline bool objects_are_same_variant(const struct object *a, const struct object *b)
{
    return object_has_key(a, b->hash, object_text(b, TEXT_KEY)) && a->source == b->source &&
           slice_equal(object_text(a, TEXT_VARIANT), object_text(b, TEXT_VARIANT));
}
