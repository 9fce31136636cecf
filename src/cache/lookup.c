/* Looks a request up in a cache: in memory, and then in the disk tier. On a miss, joins a fill in
 * progress or creates one. */
#include "cache/disk/lookup.h"
#include "base/hash.h"
#include "cache/fill_internal.h"
#include "cache/key.h"

#define MAX_USES 3

/* The request's variant, remembered for the most recent list of Vary names. */
struct variant {
    const struct http_head *request;
    struct slice names;
    struct text text;
};

static struct slice variant_for(struct variant *variant, struct slice names)
{
    if (!slice_equal(variant->names, names)) {
        variant->names = names;
        text_truncate(&variant->text, 0);
        vary_describe(names, variant->request, &variant->text);
    }
    return text_slice(&variant->text);
}

static bool variant_matches(struct variant *variant, const struct object *object)
{
    struct slice names = object_text(object, TEXT_VARY);
    return names.length == 0 ||
           (slice_equal(variant_for(variant, names), object_text(object, TEXT_VARIANT)) &&
            !variant->text.failed);
}

static void use_object(struct object *object, const struct query *query, struct lookup *found)
{
    struct freshness freshness = object_freshness(object, query->now);
    found->object = object_retain(object);
    found->usability = policy_usability(&freshness, &query->directives, query->now);
}

static void find_in_memory(struct cache *cache, const struct query *query, struct variant *variant,
                           struct lookup *found)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    struct object *object = index_bucket(&shard->index, query->hash);
    for (; object; object = object->next_in_bucket) {
        if (!object_has_key(object, query->hash, query->key) || object->source != query->source)
            continue;
        if (variant_matches(variant, object))
            break;
        found->has_other_variants = true;
    }
    if (!object)
        return;
    object->uses = MIN(object->uses + 1, MAX_USES);
    disk_note_hit(&cache->disk, object);
    use_object(object, query, found);
}

/* The shard's lock is released while the disk is asked, so memory is searched again afterwards. An
 * object whose body has been read into memory stays there. */
static void find_on_disk(struct cache *cache, const struct query *query, struct variant *variant,
                         struct cache_reader *reader, struct lookup *found)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    variant->names = slice_of(""); /* they are in an object that only the lock keeps */
    text_truncate(&variant->text, 0);
    pthread_mutex_unlock(&shard->lock);
    struct disk_lookup on_disk = disk_look_up(&cache->disk, query, reader);
    pthread_mutex_lock(&shard->lock);

    found->is_pending = on_disk.is_pending;
    found->has_other_variants |= on_disk.has_other_variants;
    if (!found->is_pending)
        find_in_memory(cache, query, variant, found);
    if (on_disk.object && !found->object && disk_confirm(&cache->disk, on_disk.object)) {
        if (on_disk.is_for_memory)
            shard_store(cache, on_disk.object);
        use_object(on_disk.object, query, found);
        variant_for(variant, object_text(on_disk.object, TEXT_VARY));
        found->is_from_disk = true;
        reader->has_checked_file = on_disk.is_checked && found->usability == USE_AS_IS;
    }
    object_release(on_disk.object);
}

/* A response whose head has arrived is judged like a stored one: it may be stale, or the request's
 * Cache-Control may rule it out. */
static bool will_serve(const struct fill *fill, const struct query *query)
{
    return !fill->object || policy_usability(&fill->object->freshness, &query->directives,
                                             query->now) != USE_ONCE_VALIDATED;
}

static struct fill *find_fill(struct cache_shard *shard, const struct query *query,
                              struct variant *variant, uint64_t expected)
{
    LIST_EACH (node, &shard->fills) {
        struct fill *fill = CONTAINER_OF(node, struct fill, link);
        if (fill->hash == query->hash && fill->is_joinable && fill->source == query->source &&
            slice_equal(fill_key(fill), query->key) && will_serve(fill, query) &&
            (fill->object ? variant_matches(variant, fill->object) : fill->variant == expected))
            return fill;
    }
    return NULL;
}

static void join_or_create_fill(struct cache *cache, const struct query *query,
                                struct variant *variant, struct cache_reader *reader,
                                struct lookup *found)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    found->was_uncacheable = shard_is_hit_for_pass(shard, query->hash, query->now);
    uint64_t expected =
        hash_bytes(variant_for(variant, variant->names.length > 0 ? variant->names : query->vary));
    bool serves_stale = found->usability == USE_AND_REVALIDATE;
    bool collapses = serves_stale || (query->may_wait && !found->was_uncacheable);
    struct fill *fill = collapses ? find_fill(shard, query, variant, expected) : NULL;
    if (fill && !serves_stale)
        fill_join(fill, reader);
    if (fill || !query->may_fetch || !(found->fill = fill_create(cache, query)))
        return;
    found->fill->variant = expected;
    found->fill->is_joinable = collapses;
    found->fill->is_admitted = found->object != NULL;
}

struct lookup cache_look_up(struct cache *cache, const struct query *query,
                            struct cache_reader *reader)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    struct lookup found = {.usability = USE_ONCE_VALIDATED};
    struct variant variant = {.request = query->request};
    pthread_mutex_lock(&shard->lock);
    find_in_memory(cache, query, &variant, &found);
    if (!found.object && disk_has_tier(&cache->disk))
        find_on_disk(cache, query, &variant, reader, &found);
    if (found.usability != USE_AS_IS && !found.is_pending)
        join_or_create_fill(cache, query, &variant, reader, &found);
    pthread_mutex_unlock(&shard->lock);
    text_free(&variant.text);
    if (reader && reader->disk_wait && !found.is_pending)
        disk_end_wait(reader);
    return found;
}

/* The caller holds the shard's lock. */
static enum presence presence_of(struct cache *cache, const struct query *query)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    const struct object *object = index_bucket(&shard->index, query->hash);
    while (object && !object_has_key(object, query->hash, query->key))
        object = object->next_in_bucket;
    if (object || disk_has_key(&cache->disk, query->key))
        return IS_STORED;
    struct variant none = {0};
    return find_fill(shard, query, &none, hash_bytes(slice_of(""))) ? IS_ARRIVING : IS_ABSENT;
}

enum presence cache_presence_of(struct cache *cache, const struct query *query)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    pthread_mutex_lock(&shard->lock);
    enum presence presence = presence_of(cache, query);
    pthread_mutex_unlock(&shard->lock);
    return presence;
}

struct fill *cache_open_fill(struct cache *cache, const struct query *query)
{
    struct cache_shard *shard = cache_shard(cache, query->hash);
    pthread_mutex_lock(&shard->lock);
    struct fill *fill = presence_of(cache, query) == IS_ABSENT ? fill_create(cache, query) : NULL;
    if (fill) {
        fill->variant = hash_bytes(slice_of(""));
        fill->is_joinable = true;
    }
    pthread_mutex_unlock(&shard->lock);
    return fill;
}

/* The hash only spreads such fills over the shards. */
struct fill *cache_open_passing_fill(struct cache *cache, struct cache_reader *reader)
{
    struct query query = {slice_of(""), .hash = hash_pair((uintptr_t)reader, cache->secret)};
    struct cache_shard *shard = cache_shard(cache, query.hash);
    pthread_mutex_lock(&shard->lock);
    struct fill *fill = fill_create(cache, &query);
    if (fill) {
        list_remove(&fill->link);
        fill_join(fill, reader);
    }
    pthread_mutex_unlock(&shard->lock);
    return fill;
}
