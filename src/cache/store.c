/* Stores and evicts objects. Eviction follows S3-FIFO: a new object enters the small queue, and
 * moves to the main queue only if it is requested again, so a scan displaces at most a tenth of the
 * cache. A hit only counts a use, and does not move the object.
 *
 * Large objects have a main queue of their own, the bulk queue. The two turn over at the same rate,
 * except that large objects cannot push the others out of the last eighth of the cache. */
#include "cache/cache.h"
#include "cache/slicing.h"

#define SMALL_QUEUE_DIVISOR 10
#define RESERVE_DIVISOR 8
#define MIN_BULK_LENGTH (1 << 20)
#define MAX_OPEN_FILES 64
#define MAX_REINSERTS 64
#define MIN_SEEN_KEYS 64
#define HIT_FOR_PASS_SECONDS 60
#define TRIM_DIVISOR 64
#define MIN_TRIM_BYTES (1 << 20)

static void enqueue(struct cache *cache, struct cache_shard *shard, struct object *object)
{
    if (!object->is_in_main_queue) {
        list_append(&shard->small_queue, &object->queue_link);
        cache->small_queue_bytes += object_weight(object);
    } else if (object->body->length < MIN_BULK_LENGTH) {
        list_append(&shard->main_queue, &object->queue_link);
        cache->main_queue_bytes += object_weight(object);
        shard->main_count++;
    } else {
        list_append(&shard->bulk_queue, &object->queue_link);
        cache->bulk_queue_bytes += object_weight(object);
        shard->bulk_count++;
    }
}

static void dequeue(struct cache *cache, struct cache_shard *shard, struct object *object)
{
    list_remove(&object->queue_link);
    if (!object->is_in_main_queue) {
        cache->small_queue_bytes -= object_weight(object);
    } else if (object->body->length < MIN_BULK_LENGTH) {
        cache->main_queue_bytes -= object_weight(object);
        shard->main_count--;
    } else {
        cache->bulk_queue_bytes -= object_weight(object);
        shard->bulk_count--;
    }
}

void cache_count_freed(struct cache *cache, size_t size)
{
    cache->freed_bytes += size;
    if (cache->freed_bytes >= MAX(MIN_TRIM_BYTES, cache->size / TRIM_DIVISOR) &&
        cache->maintenance.has_thread)
        wakeup_send(&cache->trim_wakeup);
}

static void remove_from_memory(struct cache *cache, struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    object->is_stored = false;
    shard->count--;
    index_remove(&shard->index, object);
    dequeue(cache, shard, object);
    if (object->body->file)
        cache->open_files--;

    /* A body with its own pages needs no trim, since budget_free returns those pages directly. */
    struct body *body = body_retain(object->body);
    cache_count_freed(cache,
                      object_weight(object) - (body_allows_zero_copy(body) ? body->length : 0));
    object_release(object);
    body_unkeep_and_release(body);
}

void shard_drop(struct cache *cache, struct object *object)
{
    if (!object->is_stored)
        return;
    disk_queue_removal(&cache->disk, object);
    remove_from_memory(cache, object);
}

static void shard_evict(struct cache *cache, struct object *object)
{
    disk_note_eviction(&cache->disk, object);
    remove_from_memory(cache, object);
}

struct object *shard_find_variant(struct cache *cache, const struct object *object)
{
    struct object *other = index_bucket(&cache_shard(cache, object->hash)->index, object->hash);
    while (other && !objects_are_same_variant(other, object))
        other = other->next_in_bucket;
    return other;
}

/* Drops the key's objects that have the same source but other Vary names, since they are out of
 * date, and any beyond MAX_VARIANTS. That cap covers all sources, which share one hash chain. */
static void prune_variants(struct cache *cache, const struct object *object)
{
    struct object *next = index_bucket(&cache_shard(cache, object->hash)->index, object->hash);
    size_t count = 0;
    for (struct object *other; (other = next);) {
        next = other->next_in_bucket;
        if (object_has_key(other, object->hash, object_text(object, TEXT_KEY)) &&
            ((other->source == object->source &&
              !slice_equal(object_text(other, TEXT_VARY), object_text(object, TEXT_VARY))) ||
             ++count >= MAX_VARIANTS))
            shard_drop(cache, other);
    }
}

bool shard_store(struct cache *cache, struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    struct object *existing = shard_find_variant(cache, object);
    if (cache->size == 0 || (object->body->file && cache->open_files >= MAX_OPEN_FILES) ||
        !body_keep(object->body))
        return false;
    if (object->body->file)
        cache->open_files++;
    if (existing) {
        object->uses = existing->uses;
        object->is_in_main_queue = existing->is_in_main_queue;
        shard_drop(cache, existing);
    }
    prune_variants(cache, object);
    object->is_stored = true;
    shard->count++;
    index_add(&shard->index, object_retain(object));
    enqueue(cache, shard, object);
    disk_queue_write(&cache->disk, object);
    return true;
}

/* The filter is cleared once it holds about four times as many keys as the shard has objects. */
bool shard_has_seen(struct cache_shard *shard, uint64_t hash)
{
    if (bloom_has(&shard->seen, hash))
        return true;
    if (shard->seen.added >= MIN(bloom_capacity(&shard->seen), 4 * shard->count + MIN_SEEN_KEYS))
        bloom_clear(&shard->seen);
    bloom_add(&shard->seen, hash);
    return false;
}

static struct hit_for_pass *hit_for_pass_slot(struct cache_shard *shard, uint64_t hash)
{
    return &shard->hit_for_pass[(hash >> 32) % HIT_FOR_PASS_SLOTS];
}

void shard_set_hit_for_pass(struct cache_shard *shard, uint64_t hash, bool is_uncacheable)
{
    struct hit_for_pass *pass = hit_for_pass_slot(shard, hash);
    if (is_uncacheable)
        *pass = (struct hit_for_pass){(uint32_t)hash, clock_boot() / SECOND + HIT_FOR_PASS_SECONDS};
    else if (pass->hash == (uint32_t)hash)
        pass->until = 0;
}

bool shard_is_hit_for_pass(struct cache_shard *shard, uint64_t hash, nanos now)
{
    const struct hit_for_pass *pass = hit_for_pass_slot(shard, hash);
    return pass->hash == (uint32_t)hash && pass->until > now / SECOND;
}

static void reinsert(struct cache *cache, struct cache_shard *shard, struct object *object)
{
    dequeue(cache, shard, object);
    object->uses = object->is_in_main_queue ? object->uses - 1 : 0;
    object->is_in_main_queue = true;
    enqueue(cache, shard, object);
}

/* Each of the two queues gets turns in proportion to its length, as if they were one queue. */
static struct list *main_or_bulk_queue(const struct cache *cache, struct cache_shard *shard)
{
    if (cache->bulk_queue_bytes > 0 && cache->main_queue_bytes <= cache->size / RESERVE_DIVISOR)
        return &shard->bulk_queue;
    size_t total = shard->main_count + shard->bulk_count;
    shard->bulk_credit += shard->bulk_count;
    if (shard->bulk_count == 0 || shard->bulk_credit < total)
        return &shard->main_queue;
    shard->bulk_credit %= total;
    return &shard->bulk_queue;
}

/* Evicts the oldest object of one queue, or moves it to the end of the main queue if it has been
 * used. Returns false if the queue is empty, or its oldest object has yet to reach the disk tier.
 */
static bool evict_or_reinsert(struct cache *cache, struct cache_shard *shard, bool from_main_queue,
                              bool may_reinsert)
{
    pthread_mutex_lock(&shard->lock);
    struct list *queue = from_main_queue ? main_or_bulk_queue(cache, shard) : &shard->small_queue;
    struct object *oldest =
        list_is_empty(queue) ? NULL : CONTAINER_OF(queue->next, struct object, queue_link);
    if (oldest && cache->size > 0 && disk_awaits(&cache->disk, oldest))
        oldest = NULL;
    if (oldest && oldest->uses > 0 && may_reinsert) {
        reinsert(cache, shard, oldest);
    } else if (oldest) {
        shard_evict(cache, oldest);
        cache_count(cache, CACHE_EVICTED, 1);
    }
    pthread_mutex_unlock(&shard->lock);
    return oldest != NULL;
}

/* Whether further eviction would lose objects for nothing. One case is that the bodies evicted so
 * far are still being read, and spilling them is about to free the space. The other is that new,
 * unwritten and detached bodies take half of what the disk tier's index leaves: the other half is
 * reserved for stored objects. */
static bool is_eviction_futile(struct cache *cache, size_t size, size_t detached_before)
{
    size_t wanted = cache->budget.used + size;
    size_t detached = cache->budget.detached;
    size_t freed_soon =
        MIN(detached - MIN(detached, detached_before), spill_backlog(&cache->spill));
    return wanted <= cache->size + freed_soon ||
           wanted <= (cache->size + cache->disk.tier.index.bytes) / 2 + detached +
                         cache->budget.filling + disk_backlog(&cache->disk);
}

/* Eviction visits the shards in turn, which approximates one pair of queues for the whole cache. */
bool cache_make_space(struct cache *cache, size_t size)
{
    size_t used = cache->budget.used;
    size_t detached = cache->budget.detached;
    for (unsigned empty = 0, reinserts = 0; !cache_has_space(cache, size); reinserts++) {
        if (empty == 2 * CACHE_SHARDS || is_eviction_futile(cache, size, detached))
            return cache_has_space(cache, size);
        bool from_main_queue = (cache->small_queue_bytes <= cache->size / SMALL_QUEUE_DIVISOR) ^
                               (empty >= CACHE_SHARDS);
        struct cache_shard *shard = &cache->shards[cache->next_eviction_shard++ % CACHE_SHARDS];
        bool may_reinsert = reinserts < MAX_REINSERTS * CACHE_SHARDS;
        empty = evict_or_reinsert(cache, shard, from_main_queue, may_reinsert) ? 0 : empty + 1;
        if (cache->budget.used < used)
            reinserts = 0;
        used = cache->budget.used;
    }
    return true;
}

/* Several workers may count on the same free space, so the space is checked again after allocating
 * and before the block is filled. */
struct body *cache_create_body(struct cache *cache, size_t capacity)
{
    if (!cache_make_space(cache, body_cost(capacity)))
        return NULL;
    struct body *body = body_create(&cache->budget, capacity);
    if (cache_make_space(cache, 0))
        return body;
    body_release(body);
    return NULL;
}

void cache_store_compressed(struct cache *cache, struct body *body, enum coding coding,
                            struct slice compressed)
{
    struct body *copy = cache_create_body(cache, compressed.length);
    if (!copy)
        return;
    copy->length = compressed.length;
    memcpy(copy->bytes, compressed.data, compressed.length);
    body_set_compressed(body, coding, copy);
}

/* Returns the object in memory that is this one, a twin that another request read from the same
 * file, or a sliced object's renewal; or NULL. */
static struct object *find_stored(struct cache *cache, const struct object *object)
{
    struct object *other = shard_find_variant(cache, object);
    if (!other || other == object)
        return other;
    bool is_same = object_is_sliced(object)
                       ? slicing_of(other).version == slicing_of(object).version
                       : disk_has_file_of(&cache->disk, object);
    return is_same ? other : NULL;
}

bool cache_contains(struct cache *cache, const struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    pthread_mutex_lock(&shard->lock);
    bool is_stored = find_stored(cache, object) || disk_has_file_of(&cache->disk, object);
    pthread_mutex_unlock(&shard->lock);
    return is_stored;
}

void cache_drop(struct cache *cache, struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    pthread_mutex_lock(&shard->lock);
    struct object *stored = find_stored(cache, object);
    if (stored)
        shard_drop(cache, stored);
    if (disk_has_file_of(&cache->disk, object))
        disk_queue_removal(&cache->disk, object);
    pthread_mutex_unlock(&shard->lock);
}

void cache_evict(struct cache *cache, struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    pthread_mutex_lock(&shard->lock);
    if (object->is_stored)
        shard_evict(cache, object);
    pthread_mutex_unlock(&shard->lock);
}

size_t cache_object_count(struct cache *cache)
{
    size_t count = 0;
    for (struct cache_shard *shard = cache->shards; shard < cache->shards + CACHE_SHARDS; shard++)
        count += shard->count;
    return count;
}
