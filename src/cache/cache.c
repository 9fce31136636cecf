/* Creates, resizes, stops and frees a cache. */
#include "cache/cache.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>

#include "base/random.h"
#include "cache/disk/open_objects.h"

#define SIZE_PER_BUCKET 1024
#define SIZE_PER_BLOOM_WORD 4096

/* Returns free heap pages to the system. Large objects cannot reuse the holes that small ones
 * leave, so those holes would otherwise stay resident. */
static void trim_heap(struct wakeup *wakeup)
{
    CONTAINER_OF(wakeup, struct cache, trim_wakeup)->freed_bytes = 0;
    malloc_trim(0);
}

static bool set_up(struct record *record, void *workers)
{
    struct cache *cache = (struct cache *)record;
    cache->budget.owner = record;
    cache->budget.spill = &cache->spill;
    cache->secret = random_seed();
    snprintf(cache->loop_id, sizeof cache->loop_id, "evenkeel-%016" PRIx64, random_seed());
    disk_init(&cache->disk);
    spill_init(&cache->spill);
    wakeup_init(&cache->trim_wakeup, &cache->maintenance, trim_heap);
    bool ok = counters_init(&cache->counters, CACHE_COUNTER_COUNT, *(unsigned *)workers + 1);
    for (struct cache_shard *shard = cache->shards; shard < cache->shards + CACHE_SHARDS; shard++) {
        shard->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        list_init(&shard->small_queue);
        list_init(&shard->main_queue);
        list_init(&shard->bulk_queue);
        list_init(&shard->fills);
        ok = ok && index_resize(&shard->index, 1) && bloom_resize(&shard->seen, 1);
    }
    return ok;
}

static void finish(struct record *record)
{
    struct cache *cache = (struct cache *)record;
    loop_stop_thread(&cache->maintenance);
    loop_finish(&cache->maintenance);
    disk_finish(&cache->disk);
    spill_finish(&cache->spill);
    counters_free(&cache->counters);
    for (struct cache_shard *shard = cache->shards; shard < cache->shards + CACHE_SHARDS; shard++) {
        index_free(&shard->index);
        bloom_free(&shard->seen);
    }
}

void caches_init(struct registry *caches)
{
    registry_init(caches, sizeof(struct cache), finish);
}

struct cache *cache_hold(struct registry *caches, const char *name, unsigned workers)
{
    return registry_hold(caches, name, set_up, &workers);
}

bool cache_start(struct cache *cache)
{
    return cache->maintenance.has_thread ||
           (loop_init(&cache->maintenance) && loop_start_thread(&cache->maintenance, "cache"));
}

/* If a table cannot be allocated at the new size, the old table stays in use and is only slower. */
static void resize_tables(struct cache *cache, size_t size)
{
    size_t width = 1;
    while (width * 2 <= size / CACHE_SHARDS / SIZE_PER_BUCKET)
        width *= 2;
    size_t words = MAX(1, size / CACHE_SHARDS / SIZE_PER_BLOOM_WORD);
    size_t overhead = sizeof *cache;
    for (struct cache_shard *shard = cache->shards; shard < cache->shards + CACHE_SHARDS; shard++) {
        pthread_mutex_lock(&shard->lock);
        if (shard->index.width != width && size > 0)
            index_resize(&shard->index, width);
        if (shard->seen.word_count != words)
            bloom_resize(&shard->seen, words);
        overhead += index_size(shard->index.width) + shard->seen.word_count * sizeof(uint64_t);
        pthread_mutex_unlock(&shard->lock);
    }
    cache->budget.used += overhead - cache->overhead;
    cache->overhead = overhead;
}

void cache_configure(struct cache *cache, const struct cache_config *config)
{
    size_t size = config ? config->size : 0;
    cache->max_object = config ? config->max_object : 0;
    if (size != cache->size) {
        cache->size = size;
        resize_tables(cache, size);
        open_objects_forget_all();
        cache_make_space(cache, 0);
    }
    disk_set_size(&cache->disk, config ? config->disk_size : 0);
    spill_configure(&cache->spill, config ? config->max_spill : 0);
}

void cache_stop(struct cache *cache)
{
    if (cache->maintenance.has_thread)
        disk_release(&cache->disk);
    loop_stop_thread(&cache->maintenance);
    cache_configure(cache, NULL);
}
