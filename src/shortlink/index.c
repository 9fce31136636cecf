#include "shortlink/index.h"

#include <stdlib.h>

#include "base/hash.h"

struct short_link *short_link_create(struct slice code, struct slice url, uint64_t hits)
{
    struct short_link *link = malloc(sizeof *link + code.length + url.length);
    if (!link)
        return NULL;
    *link =
        (struct short_link){hash_bytes(code), hits, hits, code.length, .url_length = url.length};
    memcpy(mempcpy(link->bytes, code.data, code.length), url.data, url.length);
    return link;
}

void link_index_init(struct link_index *index)
{
    index->count = 0;
    for (size_t i = 0; i < LINK_SHARDS; i++)
        index->shards[i] = (struct link_shard){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void link_index_clear(struct link_index *index)
{
    for (size_t i = 0; i < LINK_SHARDS; i++) {
        ARRAY_EACH (slot, index->shards[i].slots)
            free(*slot);
        free(index->shards[i].slots.items);
    }
    link_index_init(index);
}

static size_t shard_of(uint64_t hash)
{
    return (hash >> 48) % LINK_SHARDS;
}

/* The slot that holds the code, or the empty one where it belongs. */
static struct short_link **slot_for(struct link_slots slots, uint64_t hash, struct slice code)
{
    for (size_t at = hash;; at++) {
        struct short_link **slot = &slots.items[at & (slots.count - 1)];
        if (!*slot || ((*slot)->hash == hash && slice_equal(short_link_code(*slot), code)))
            return slot;
    }
}

static struct short_link **slot_of(struct link_slots slots, const struct short_link *link)
{
    return slot_for(slots, link->hash, short_link_code(link));
}

static struct short_link *find(const struct link_shard *shard, uint64_t hash, struct slice code)
{
    return shard->slots.count > 0 ? *slot_for(shard->slots, hash, code) : NULL;
}

struct short_link *link_index_find(const struct link_index *index, struct slice code)
{
    uint64_t hash = hash_bytes(code);
    return find(&index->shards[shard_of(hash)], hash, code);
}

struct slice link_index_hit(struct link_index *index, struct slice code, struct arena *arena)
{
    uint64_t hash = hash_bytes(code);
    struct link_shard *shard = &index->shards[shard_of(hash)];
    struct slice url = {0};
    pthread_mutex_lock(&shard->lock);
    struct short_link *link = find(shard, hash, code);
    if (link) {
        atomic_fetch_add_explicit(&link->hits, 1, memory_order_relaxed);
        url = ARENA_JOIN(arena, short_link_url(link));
    }
    pthread_mutex_unlock(&shard->lock);
    return url;
}

struct short_link *link_index_next(const struct link_index *index, struct link_cursor *cursor)
{
    for (; cursor->shard < LINK_SHARDS; cursor->shard++, cursor->slot = 0) {
        struct link_slots slots = index->shards[cursor->shard].slots;
        while (cursor->slot < slots.count) {
            struct short_link *link = slots.items[cursor->slot++];
            if (link)
                return link;
        }
    }
    return NULL;
}

static int compare_codes(const void *first, const void *second)
{
    struct slice a = short_link_code(*(struct short_link *const *)first);
    struct slice b = short_link_code(*(struct short_link *const *)second);
    int order = memcmp(a.data, b.data, MIN(a.length, b.length));
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

struct link_list link_index_sort(const struct link_index *index)
{
    struct link_list links = {calloc(index->count + 1, sizeof(struct short_link *)), 0};
    if (!links.items)
        return links;
    struct link_cursor cursor = {0};
    for (struct short_link *link; (link = link_index_next(index, &cursor));)
        links.items[links.count++] = link;
    qsort(links.items, links.count, sizeof(struct short_link *), compare_codes);
    return links;
}

static bool reserve_slots(struct link_shard *shard, size_t extra)
{
    struct link_slots old = shard->slots;
    struct link_slots larger = {.count = old.count};
    while (larger.count < 2 * (shard->used + extra))
        larger.count = MAX(4, 2 * larger.count);
    if (larger.count == old.count)
        return true;
    larger.items = calloc(larger.count, sizeof(struct short_link *));
    if (!larger.items)
        return false;
    ARRAY_EACH (slot, old) {
        if (*slot)
            *slot_of(larger, *slot) = *slot;
    }
    pthread_mutex_lock(&shard->lock);
    shard->slots = larger;
    pthread_mutex_unlock(&shard->lock);
    free(old.items);
    return true;
}

static void put(struct link_index *index, struct short_link *link)
{
    struct link_shard *shard = &index->shards[shard_of(link->hash)];
    struct short_link **slot = slot_of(shard->slots, link);
    struct short_link *old = *slot;
    pthread_mutex_lock(&shard->lock);
    if (old)
        link->hits = old->hits;
    *slot = link;
    pthread_mutex_unlock(&shard->lock);
    shard->used += !old;
    index->count += !old;
    free(old);
}

bool link_index_add(struct link_index *index, struct short_link *link)
{
    if (!link || !reserve_slots(&index->shards[shard_of(link->hash)], 1)) {
        free(link);
        return false;
    }
    put(index, link);
    return true;
}

void link_index_remove(struct link_index *index, struct short_link *link)
{
    struct link_shard *shard = &index->shards[shard_of(link->hash)];
    struct link_slots slots = shard->slots;
    size_t mask = slots.count - 1;
    size_t hole = slot_of(slots, link) - slots.items;
    pthread_mutex_lock(&shard->lock);
    slots.items[hole] = NULL;
    /* Links that had probed past the emptied slot are inserted again, so that lookups still find
     * them. */
    for (size_t at = (hole + 1) & mask; slots.items[at]; at = (at + 1) & mask) {
        struct short_link *moved = slots.items[at];
        slots.items[at] = NULL;
        *slot_of(slots, moved) = moved;
    }
    pthread_mutex_unlock(&shard->lock);
    shard->used--;
    index->count--;
    free(link);
}

bool link_index_reserve(struct link_index *index, const struct link_index *others)
{
    for (size_t i = 0; i < LINK_SHARDS; i++) {
        if (!reserve_slots(&index->shards[i], others->shards[i].used))
            return false;
    }
    return true;
}

void link_index_merge(struct link_index *index, struct link_index *others)
{
    for (size_t i = 0; i < LINK_SHARDS; i++) {
        ARRAY_EACH (slot, others->shards[i].slots) {
            if (*slot)
                put(index, *slot);
            *slot = NULL;
        }
    }
    link_index_clear(others);
}
