/* Feeding a fill. */
#include <stdlib.h>

#include "cache/fill_state.h"

#define SMALLEST_CHUNK 4096
#define LARGEST_CHUNK (60 << 10) /* too small for pages of its own */

/* How far a fill that will not be stored may run ahead of its slowest reader. */
#define LONGEST_LEAD (256 << 10)

struct fill *fill_create(struct cache *cache, const struct query *query)
{
    struct fill *fill = malloc(sizeof *fill + query->key.length);
    if (!fill)
        return NULL;
    *fill = (struct fill){.cache = cache,
                          .shard = cache_shard(cache, query->hash),
                          .is_fed = true,
                          .hash = query->hash,
                          .source = query->source,
                          .key_length = query->key.length};
    memcpy(fill->key, query->key.data, query->key.length);
    record_hold(&cache->record);
    list_init(&fill->readers);
    list_append(&fill->shard->fills, &fill->link);
    return fill;
}

void fill_unlock(struct fill *fill)
{
    bool is_over = !fill->is_fed && list_is_empty(&fill->readers);
    pthread_mutex_unlock(&fill->shard->lock);
    if (!is_over)
        return;
    object_release(fill->object);
    body_release(fill->first);
    body_release(fill->last);
    record_release(&fill->cache->record);
    free(fill);
}

static void wake_readers(struct fill *fill)
{
    LIST_EACH (node, &fill->readers)
        wakeup_send(&CONTAINER_OF(node, struct cache_reader, link)->wakeup);
}

static void stop_keeping(struct fill *fill)
{
    list_remove(&fill->link);
    body_release(fill->first);
    fill->first = NULL;
}

static void end_and_unlock(struct fill *fill, enum fill_state state)
{
    stop_keeping(fill);
    fill->state = state;
    fill->is_fed = false;
    fill->feeder = NULL;
    wake_readers(fill);
    fill_unlock(fill);
}

void fill_give_up(struct fill *fill, enum fill_state why)
{
    pthread_mutex_lock(&fill->shard->lock);
    if (why == FILL_UNSHARED)
        shard_note_pass(fill->shard, fill->hash, true);
    end_and_unlock(fill, fill->state == FILL_WAITING ? why : FILL_CUT);
}

static bool is_voided(const struct fill *fill, const struct object *object)
{
    for (size_t i = 0; i < fill->voided_count; i++) {
        if (object_has_tag(object, fill->voided[i]))
            return true;
    }
    return !list_is_linked(&fill->link);
}

/* A full cache makes room only for what has been asked for before. */
static bool is_admitted(struct fill *fill, size_t size)
{
    pthread_mutex_lock(&fill->shard->lock);
    shard_note_pass(fill->shard, fill->hash, false);
    bool is_in = fill->replaces || !list_is_empty(&fill->readers) ||
                 cache_has_room(fill->cache, size) || shard_has_seen(fill->shard, fill->hash);
    pthread_mutex_unlock(&fill->shard->lock);
    if (!is_in)
        cache_count(fill->cache, CACHE_NOT_ADMITTED, 1);
    return is_in;
}

/* What has no lifetime must be validated for each client, so nobody need wait for it. */
static void publish(struct fill *fill, struct object *object, struct body *body)
{
    fill->state = FILL_FLOWING;
    fill->object = object_hold(object);
    fill->origin_status = object->body ? 304 : object->status;
    fill->first = body;
    fill->last = body_hold(body);
    fill->received = body->length;
    if (object->freshness.lifetime == 0) {
        fill->is_joinable = false;
        shard_note_pass(fill->shard, fill->hash, true);
    }
    LIST_EACH (node, &fill->readers)
        CONTAINER_OF(node, struct cache_reader, link)->body = body_hold(body);
    wake_readers(fill);
}

bool fill_begin(struct fill *fill, struct object *object, uint64_t length, struct cache_reader *own)
{
    struct cache *cache = fill->cache;
    size_t capacity = object->body ? 0 : length == UINT64_MAX ? SMALLEST_CHUNK : length;
    size_t cost = budget_cost(sizeof(struct body) + capacity);
    bool is_wanted = is_admitted(fill, cost);
    struct body *body = NULL;
    if (is_wanted && !object->body)
        body = cache_create_body(cache, capacity);
    else if (is_wanted && cache_make_room(cache, 0))
        body = body_hold(object->body);

    pthread_mutex_lock(&fill->shard->lock);
    if (!body || is_voided(fill, object)) {
        end_and_unlock(fill, body || !is_wanted ? FILL_DESERTED : FILL_UNSHARED);
        body_release(body);
        return false;
    }
    fill->length = length;
    publish(fill, object, body);
    if (own)
        fill_join(fill, own);
    pthread_mutex_unlock(&fill->shard->lock);
    if (object->body)
        fill_feed(fill, slice_of(""), true);
    return true;
}

void fill_pass(struct fill *fill)
{
    pthread_mutex_lock(&fill->shard->lock);
    shard_note_pass(fill->shard, fill->hash, true);
    stop_keeping(fill);
    pthread_mutex_unlock(&fill->shard->lock);
}

void fill_set_wakeup(struct fill *fill, struct wakeup *wakeup)
{
    pthread_mutex_lock(&fill->shard->lock);
    fill->feeder = wakeup;
    pthread_mutex_unlock(&fill->shard->lock);
}

static bool add_chunk(struct fill *fill, size_t waiting)
{
    size_t capacity = MIN(LARGEST_CHUNK, MAX(waiting, MAX(SMALLEST_CHUNK, fill->received / 2)));
    bool is_too_large = fill->received + waiting > fill->cache->max_object;
    bool has_room = cache_make_room(fill->cache, budget_cost(sizeof(struct body) + capacity));
    struct body *chunk = body_create(&fill->cache->budget, capacity);
    if (!chunk)
        return false;
    pthread_mutex_lock(&fill->shard->lock);
    if (is_too_large)
        shard_note_pass(fill->shard, fill->hash, true);
    if (is_too_large || !has_room)
        stop_keeping(fill);
    fill->last->next = body_hold(chunk);
    body_release(fill->last);
    fill->last = chunk;
    pthread_mutex_unlock(&fill->shard->lock);
    return true;
}

/* Readers look only below `length`, so the copy needs no lock. */
static bool append(struct fill *fill, struct slice data)
{
    while (data.length > 0) {
        if (fill->last->length == fill->last->capacity && !add_chunk(fill, data.length))
            return false;
        struct body *last = fill->last;
        size_t size = MIN(data.length, last->capacity - last->length);
        memcpy(last->bytes + last->length, data.data, size);
        data = slice_from(data, size);
        pthread_mutex_lock(&fill->shard->lock);
        last->length += size;
        fill->received += size;
        if (data.length == 0)
            wake_readers(fill);
        pthread_mutex_unlock(&fill->shard->lock);
    }
    return true;
}

/* A chain is stored as one block that fits. NULL if it is not to be stored. */
static struct body *whole_body(struct fill *fill)
{
    pthread_mutex_lock(&fill->shard->lock);
    struct body *first = body_hold(fill->first);
    pthread_mutex_unlock(&fill->shard->lock);
    if (!first || fill->length == fill->received)
        return first;
    bool fits = fill->length == UINT64_MAX && fill->received <= fill->cache->max_object;
    struct body *whole = fits ? cache_create_body(fill->cache, fill->received) : NULL;
    for (const struct body *chunk = first; whole && chunk; chunk = chunk->next) {
        memcpy(whole->bytes + whole->length, chunk->bytes, chunk->length);
        whole->length += chunk->length;
    }
    body_release(first);
    return whole;
}

/* An earlier answer that is still arriving must not replace this one. */
static void store(struct fill *fill)
{
    LIST_EACH (node, &fill->shard->fills) {
        struct fill *earlier = CONTAINER_OF(node, struct fill, link);
        if (earlier == fill)
            break;
        if (earlier->object && objects_are_twins(earlier->object, fill->object))
            stop_keeping(earlier);
    }
    shard_store(fill->cache, fill->object);
    cache_count(fill->cache, CACHE_STORED, 1);
}

void fill_feed(struct fill *fill, struct slice data, bool is_last)
{
    bool is_kept = fill->state == FILL_FLOWING && append(fill, data);
    if (is_kept && !is_last)
        return;
    struct body *whole = is_kept ? whole_body(fill) : NULL;
    pthread_mutex_lock(&fill->shard->lock);
    if (!is_kept) {
        stop_keeping(fill);
        fill->state = FILL_CUT;
        wake_readers(fill);
    }
    if (whole && !fill->object->body)
        fill->object->body = body_hold(whole);
    if (whole && fill->first)
        store(fill);
    body_release(whole);
    if (is_last)
        end_and_unlock(fill, is_kept ? FILL_WHOLE : FILL_CUT);
    else
        pthread_mutex_unlock(&fill->shard->lock);
}

struct fill_needs fill_needs(struct fill *fill)
{
    pthread_mutex_lock(&fill->shard->lock);
    bool is_kept = list_is_linked(&fill->link);
    struct fill_needs needs = {.has_readers = !list_is_empty(&fill->readers)};
    needs.is_wanted = fill->state != FILL_CUT && (is_kept || needs.has_readers);
    if (!is_kept && fill->length == UINT64_MAX) {
        LIST_EACH (node, &fill->readers)
            needs.is_congested |=
                CONTAINER_OF(node, struct cache_reader, link)->position + LONGEST_LEAD <
                fill->received;
    }
    pthread_mutex_unlock(&fill->shard->lock);
    return needs;
}

static bool is_selected(struct fill *fill, const struct selector *selector)
{
    if (selector->kind != SELECT_TAG)
        return selector_takes_key(selector, fill_key(fill));
    if (fill->object)
        return object_has_tag(fill->object, tag_id(selector->text));
    if (fill->voided_count == MOST_VOIDED_TAGS)
        return true;
    fill->voided[fill->voided_count++] = tag_id(selector->text);
    return false;
}

void fills_void(struct cache_shard *shard, const struct selector *selector)
{
    LIST_EACH (node, &shard->fills) {
        struct fill *fill = CONTAINER_OF(node, struct fill, link);
        if (is_selected(fill, selector))
            stop_keeping(fill);
    }
}
