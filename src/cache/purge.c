#include "cache/purge.h"

#include <errno.h>
#include <sched.h>

#include "cache/fill.h"

/* After this many objects the shard's lock is released briefly, so that no worker waits long. */
#define OBJECTS_PER_TURN 256

/* The progress of a purge through one shard. The sweep holds a reference to `next`, and resumes
 * there only if that object is still stored and the index has not been resized. */
struct sweep {
    struct purge *purge;
    struct cache_shard *shard;
    const struct selector *selector;
    struct object *next;
    unsigned resizes;
};

static void purge_object(struct purge *purge, struct object *object)
{
    bool is_slice = object_is_slice(object);
    if (!purge->is_soft) {
        shard_drop(purge->cache, object);
        purge->count += !is_slice;
    } else if (!object->is_marked_stale && !is_slice) {
        object->is_marked_stale = true;
        disk_rewrite(&purge->cache->disk, object);
        purge->count++;
    }
}

static struct object *tagged_from(struct tag_entry *entry, uint64_t tag)
{
    while (entry && entry->tag != tag)
        entry = entry->next;
    return entry ? entry->object : NULL;
}

static struct object *if_key_matches(struct object *object, const struct selector *selector)
{
    return object && selector_matches_key(selector, object_text(object, TEXT_KEY)) ? object : NULL;
}

static struct object *first_match(const struct sweep *sweep)
{
    struct index *index = &sweep->shard->index;
    struct slice text = sweep->selector->text;
    return sweep->selector->kind == SELECT_TAG
               ? tagged_from(index_tag_bucket(index, tag_id(text)), tag_id(text))
               : if_key_matches(index_seek(index, text), sweep->selector);
}

static struct object *match_after(const struct sweep *sweep, const struct object *object)
{
    if (sweep->selector->kind != SELECT_TAG)
        return if_key_matches(object->next[0], sweep->selector);
    uint64_t tag = tag_id(sweep->selector->text);
    const struct tag_entry *own = object_tag_entries(object);
    while (own->tag != tag)
        own++;
    return tagged_from(own->next, tag);
}

static bool sweep_some(struct sweep *sweep)
{
    bool has_place =
        sweep->next && sweep->next->is_stored && sweep->resizes == sweep->shard->index.resizes;
    struct object *object = has_place ? sweep->next : first_match(sweep);
    sweep->resizes = sweep->shard->index.resizes;
    for (size_t done = 0; object && done < OBJECTS_PER_TURN; done++) {
        struct object *after = match_after(sweep, object);
        purge_object(sweep->purge, object);
        object = after;
    }
    object_retain(object);
    object_release(sweep->next);
    sweep->next = object;
    return object != NULL;
}

static void sweep_shard(struct sweep sweep)
{
    pthread_mutex_lock(&sweep.shard->lock);
    fills_invalidate(sweep.shard, sweep.selector);
    while (sweep_some(&sweep)) {
        pthread_mutex_unlock(&sweep.shard->lock);
        sched_yield();
        pthread_mutex_lock(&sweep.shard->lock);
    }
    pthread_mutex_unlock(&sweep.shard->lock);
}

static void sweep_memory(struct purge *purge)
{
    ARRAY_EACH (selector, purge->selectors) {
        for (size_t i = 0; i < CACHE_SHARDS; i++)
            sweep_shard((struct sweep){purge, &purge->cache->shards[i], selector, .next = NULL});
    }
}

/* Purging an object in memory removes its file too, so no object is counted twice. The second sweep
 * of memory is for objects that requests have brought there from the disk meanwhile. */
void purge_run(void *argument)
{
    struct purge *purge = argument;
    struct cache *cache = purge->cache;
    sweep_memory(purge);
    if (disk_has_tier(&cache->disk)) {
        size_t count = purge->count + tier_purge(&cache->disk, purge);
        sweep_memory(purge);
        purge->count = count;
    }
    cache_count(cache, purge->is_soft ? CACHE_REFRESHED : CACHE_PURGED, purge->count);
    purge->disk_error = disk_sync(&cache->disk);
}

bool purge_report(const struct purge *purge, struct text *out)
{
    text_printf(out, purge->is_soft ? "marked %zu object%s stale" : "purged %zu object%s",
                purge->count, purge->count == 1 ? "" : "s");
    if (purge->disk_error == EBUSY)
        text_add_string(out, ", but a new process has taken over; ask again");
    else if (purge->disk_error == EWOULDBLOCK)
        text_add_string(out, " in memory, but another daemon has the folder; ask again once that "
                             "has stopped, or give each its own");
    else if (purge->disk_error != 0)
        text_printf(out, " in memory, but not on disk (%s); empty the folder before the next start",
                    strerror(purge->disk_error));
    text_add_string(out, "\n");
    return purge->disk_error == 0;
}

void cache_invalidate(struct cache *cache, struct slice key)
{
    uint64_t hash = cache_hash(cache, key);
    struct cache_shard *shard = cache_shard(cache, hash);
    pthread_mutex_lock(&shard->lock);
    fills_invalidate(shard, &(struct selector){SELECT_URL, key});
    disk_invalidate(&cache->disk, key);
    for (struct object *next = index_bucket(&shard->index, hash), *object; (object = next);) {
        next = object->next_in_bucket;
        if (object_has_key(object, hash, key))
            shard_drop(cache, object);
    }
    pthread_mutex_unlock(&shard->lock);
}
