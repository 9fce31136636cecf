/* What comes into a cache, and what goes to make room. Eviction follows S3-FIFO: a newcomer is on
 * probation, and joins the proven only if it is asked for again, so a scan churns a tenth of the
 * cache at most. A hit moves nothing; it only counts a use. */
#include "cache/cache.h"
#include "cache/fill.h"

#define PROBATION_SHARE 10
#define MOST_VARIANTS 32
#define MOST_REPRIEVES 64
#define LEAST_REMEMBERED 64
#define TRIM_SHARE 64
#define LEAST_TRIMMED (1 << 20)

static size_t weight_of(const struct object *object)
{
    return sizeof *object + object->text_ends[TEXT_FIELDS] + object->body->length;
}

/* A body with pages of its own gives them back by itself. */
static void note_vacancy(struct cache *cache, const struct object *object)
{
    cache->vacated +=
        weight_of(object) - (body_is_lendable(object->body) ? object->body->length : 0);
    if (cache->vacated >= MAX(LEAST_TRIMMED, cache->size / TRIM_SHARE) && cache->keeper.has_thread)
        wakeup_send(&cache->trim_wakeup);
}

void shard_drop(struct cache *cache, struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    if (!object->is_listed)
        return;
    object->is_listed = false;
    shard->count--;
    index_remove(&shard->index, object);
    list_remove(&object->queue_link);
    if (!object->is_proven)
        cache->on_probation -= weight_of(object);
    folder_forget(&cache->folder, object);
    note_vacancy(cache, object);
    object_release(object);
}

struct object *shard_find_twin(struct cache *cache, const struct object *object)
{
    struct object *other = index_bucket(&cache_shard(cache, object->hash)->index, object->hash);
    while (other && !objects_are_twins(other, object))
        other = other->next_in_bucket;
    return other;
}

/* Those that vary in another way are out of date. All sources count, since they share a chain. */
static void thin_variants(struct cache *cache, const struct object *object)
{
    struct object *next = index_bucket(&cache_shard(cache, object->hash)->index, object->hash);
    size_t count = 0;
    for (struct object *other; (other = next);) {
        next = other->next_in_bucket;
        if (object_is_under(other, object->hash, object_text(object, TEXT_KEY)) &&
            ((other->source == object->source &&
              !slice_equal(object_text(other, TEXT_VARY), object_text(object, TEXT_VARY))) ||
             ++count >= MOST_VARIANTS))
            shard_drop(cache, other);
    }
}

void shard_store(struct cache *cache, struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    struct object *twin = shard_find_twin(cache, object);
    if (cache->size == 0)
        return;
    if (twin) {
        object->uses = twin->uses;
        object->is_proven = twin->is_proven;
        shard_drop(cache, twin);
    }
    thin_variants(cache, object);
    object->is_listed = true;
    shard->count++;
    index_add(&shard->index, object_hold(object));
    list_append(object->is_proven ? &shard->proven : &shard->probation, &object->queue_link);
    if (!object->is_proven)
        cache->on_probation += weight_of(object);
    folder_note(&cache->folder, object);
}

/* It remembers a few times as many keys as the shard has objects. */
bool shard_has_seen(struct cache_shard *shard, uint64_t hash)
{
    if (bloom_has(&shard->seen, hash))
        return true;
    if (shard->seen.added >= MIN(bloom_capacity(&shard->seen), 4 * shard->count + LEAST_REMEMBERED))
        bloom_clear(&shard->seen);
    bloom_add(&shard->seen, hash);
    return false;
}

static void reprieve(struct cache *cache, struct cache_shard *shard, struct object *object)
{
    if (!object->is_proven)
        cache->on_probation -= weight_of(object);
    object->uses = object->is_proven ? object->uses - 1 : 0;
    object->is_proven = true;
    list_remove(&object->queue_link);
    list_append(&shard->proven, &object->queue_link);
}

/* Judges the oldest of one queue. False if that is empty. */
static bool judge_oldest(struct cache *cache, struct cache_shard *shard, bool of_proven,
                         bool may_reprieve)
{
    pthread_mutex_lock(&shard->lock);
    struct list *queue = of_proven ? &shard->proven : &shard->probation;
    struct object *oldest =
        list_is_empty(queue) ? NULL : CONTAINER_OF(queue->next, struct object, queue_link);
    if (oldest && oldest->uses > 0 && may_reprieve) {
        reprieve(cache, shard, oldest);
    } else if (oldest) {
        shard_drop(cache, oldest);
        cache_count(cache, CACHE_EVICTED, 1);
    }
    pthread_mutex_unlock(&shard->lock);
    return oldest != NULL;
}

/* The shards take turns, which comes close to one pair of queues for them all. */
bool cache_make_room(struct cache *cache, size_t size)
{
    size_t spent = cache->budget.spent;
    for (unsigned empty = 0, reprieves = 0; !cache_has_room(cache, size); reprieves++) {
        if (empty == 2 * CACHE_SHARDS)
            return false;
        bool of_proven =
            (cache->on_probation <= cache->size / PROBATION_SHARE) ^ (empty >= CACHE_SHARDS);
        struct cache_shard *shard = &cache->shards[cache->next_victim++ % CACHE_SHARDS];
        bool may_reprieve = reprieves < MOST_REPRIEVES * CACHE_SHARDS;
        empty = judge_oldest(cache, shard, of_proven, may_reprieve) ? 0 : empty + 1;
        if (cache->budget.spent < spent)
            reprieves = 0;
        spent = cache->budget.spent;
    }
    return true;
}

/* Several workers can find the same room, so each looks again before it touches its block. */
struct body *cache_create_body(struct cache *cache, size_t capacity)
{
    if (!cache_make_room(cache, budget_cost(sizeof(struct body) + capacity)))
        return NULL;
    struct body *body = body_create(&cache->budget, capacity);
    if (cache_make_room(cache, 0))
        return body;
    body_release(body);
    return NULL;
}

void cache_keep_compressed(struct cache *cache, struct body *body, struct slice compressed)
{
    struct body *copy = cache_create_body(cache, compressed.length);
    if (!copy)
        return;
    copy->length = compressed.length;
    memcpy(copy->bytes, compressed.data, compressed.length);
    if (!atomic_compare_exchange_strong(&body->compressed, &(struct body *){NULL}, copy))
        body_release(copy);
}

bool cache_lists(struct cache *cache, const struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    pthread_mutex_lock(&shard->lock);
    bool is_listed = object->is_listed;
    pthread_mutex_unlock(&shard->lock);
    return is_listed;
}

void cache_drop(struct cache *cache, struct object *object)
{
    struct cache_shard *shard = cache_shard(cache, object->hash);
    pthread_mutex_lock(&shard->lock);
    shard_drop(cache, object);
    pthread_mutex_unlock(&shard->lock);
}

void cache_invalidate(struct cache *cache, struct slice key)
{
    uint64_t hash = cache_hash(cache, key);
    struct cache_shard *shard = cache_shard(cache, hash);
    pthread_mutex_lock(&shard->lock);
    fills_void(shard, &(struct selector){SELECT_URL, key});
    folder_distrust(&cache->folder, hash);
    for (struct object *next = index_bucket(&shard->index, hash), *object; (object = next);) {
        next = object->next_in_bucket;
        if (object_is_under(object, hash, key))
            shard_drop(cache, object);
    }
    pthread_mutex_unlock(&shard->lock);
}
