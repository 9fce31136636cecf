/* The writer's side of a fill: buffers the response, wakes the readers and stores the object. */
#include <stdlib.h>

#include "cache/fill_internal.h"

#define MIN_CHUNK_SIZE 4096
#define MAX_CHUNK_SIZE (60 << 10) /* below the size at which a body gets its own pages */

/* How far a fill that will not be stored may run ahead of its quickest reader. */
#define MAX_READ_AHEAD (256 << 10)

struct fill *fill_create(struct cache *cache, const struct query *query)
{
    struct fill *fill = malloc(sizeof *fill + query->key.length);
    if (!fill)
        return NULL;
    *fill = (struct fill){.cache = cache,
                          .shard = cache_shard(cache, query->hash),
                          .has_writer = true,
                          .hash = query->hash,
                          .source = query->source,
                          .key_length = query->key.length};
    memcpy(fill->key, query->key.data, query->key.length);
    record_hold(&cache->record);
    list_init(&fill->readers);
    list_init(&fill->waiter.link);
    list_append(&fill->shard->fills, &fill->link);
    return fill;
}

static void add_reader(struct fill *fill, struct cache_reader *reader)
{
    reader->fill = fill;
    reader->body = body_retain(fill->first);
    list_append(&fill->readers, &reader->link);
}

void fill_join(struct fill *fill, struct cache_reader *reader)
{
    fill->is_admitted = true;
    add_reader(fill, reader);
    if (fill->writer)
        wakeup_send(fill->writer);
}

void fill_add_reader(struct fill *fill, struct cache_reader *reader)
{
    pthread_mutex_lock(&fill->shard->lock);
    add_reader(fill, reader);
    pthread_mutex_unlock(&fill->shard->lock);
}

void fill_unlock(struct fill *fill)
{
    bool is_over = !fill->has_writer && list_is_empty(&fill->readers);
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

/* The last chunk becomes detached only once the writer has finished with it. */
static void cancel_store(struct fill *fill)
{
    list_remove(&fill->link);
    for (struct body *chunk = fill->first; chunk && chunk != fill->last; chunk = chunk->next)
        body_detach(chunk);
    body_release(fill->first);
    fill->first = NULL;
}

static void end_and_unlock(struct fill *fill, enum fill_state state)
{
    cancel_store(fill);
    if (fill->last)
        body_detach(fill->last);
    if (fill->waiter.wakeup)
        spill_cancel_wait(&fill->cache->spill, &fill->waiter);
    fill->state = state;
    fill->has_writer = false;
    fill->writer = NULL;
    wake_readers(fill);
    fill_unlock(fill);
}

void fill_abort(struct fill *fill, enum fill_state why)
{
    pthread_mutex_lock(&fill->shard->lock);
    if (why == FILL_UNCACHEABLE)
        shard_set_hit_for_pass(fill->shard, fill->hash, true);
    end_and_unlock(fill, fill->state == FILL_WAITING ? why : FILL_TRUNCATED);
}

static bool is_invalidated(const struct fill *fill, const struct object *object)
{
    for (size_t i = 0; i < fill->purged_tag_count; i++) {
        if (object_has_tag(object, fill->purged_tags[i]))
            return true;
    }
    return !list_is_linked(&fill->link);
}

/* A full cache admits a new object only if its key has been requested before, or other requests
 * share its fill. A body with no length is judged again as it grows. With a disk tier, every object
 * is admitted, since it has to pass through memory. */
static bool is_admitted(struct fill *fill, size_t size)
{
    pthread_mutex_lock(&fill->shard->lock);
    if (fill->state == FILL_WAITING)
        shard_set_hit_for_pass(fill->shard, fill->hash, false);
    fill->is_admitted |= disk_has_tier(&fill->cache->disk);
    bool needs_no_eviction = !list_is_linked(&fill->link) || cache_has_space(fill->cache, size);
    if (!needs_no_eviction && !fill->is_admitted)
        fill->is_admitted = shard_has_seen(fill->shard, fill->hash);
    bool admitted = needs_no_eviction || fill->is_admitted;
    pthread_mutex_unlock(&fill->shard->lock);
    if (!admitted)
        cache_count(fill->cache, CACHE_NOT_ADMITTED, 1);
    return admitted;
}

static void start_streaming(struct fill *fill, struct body *body)
{
    fill->state = FILL_STREAMING;
    fill->last = body;
    fill->received = body->length;
    LIST_EACH (node, &fill->readers)
        CONTAINER_OF(node, struct cache_reader, link)->body = body_retain(body);
    wake_readers(fill);
}

/* Hands the head to the readers. An object with no lifetime must be validated for each client, so
 * later requests do not join the fill. */
static void publish(struct fill *fill, struct object *object, struct body *body)
{
    fill->object = object_retain(object);
    fill->origin_status = object->body ? 304 : object_is_sliced(object) ? 200 : object->status;
    fill->first = body_retain(body);
    if (object->freshness.lifetime == 0) {
        fill->is_joinable = false;
        shard_set_hit_for_pass(fill->shard, fill->hash, true);
    }
    start_streaming(fill, body);
}

bool fill_begin(struct fill *fill, struct object *object, uint64_t length, struct cache_reader *own)
{
    struct cache *cache = fill->cache;
    size_t capacity = object->body ? 0 : length == UINT64_MAX ? MIN_CHUNK_SIZE : length;
    size_t cost = body_cost(capacity);
    bool is_wanted = is_admitted(fill, cost);
    struct body *body = NULL;
    if (is_wanted && !object->body)
        body = cache_create_body(cache, capacity);
    else if (is_wanted && cache_make_space(cache, 0))
        body = body_retain(object->body);

    pthread_mutex_lock(&fill->shard->lock);
    if (!body || is_invalidated(fill, object)) {
        end_and_unlock(fill, body || !is_wanted ? FILL_ABANDONED : FILL_UNCACHEABLE);
        body_release(body);
        return false;
    }
    fill->length = length;
    publish(fill, object, body);
    if (own)
        add_reader(fill, own);
    pthread_mutex_unlock(&fill->shard->lock);
    if (object->body)
        fill_write(fill, slice_of(""), true);
    return true;
}

bool fill_begin_passing(struct fill *fill)
{
    struct body *chunk = body_create(&fill->cache->budget, MIN_CHUNK_SIZE);
    pthread_mutex_lock(&fill->shard->lock);
    if (!chunk) {
        end_and_unlock(fill, FILL_ABANDONED);
        return false;
    }
    fill->length = UINT64_MAX;
    start_streaming(fill, chunk);
    pthread_mutex_unlock(&fill->shard->lock);
    return true;
}

void fill_pass(struct fill *fill)
{
    pthread_mutex_lock(&fill->shard->lock);
    shard_set_hit_for_pass(fill->shard, fill->hash, true);
    cancel_store(fill);
    pthread_mutex_unlock(&fill->shard->lock);
}

void fill_set_wakeup(struct fill *fill, struct wakeup *wakeup)
{
    pthread_mutex_lock(&fill->shard->lock);
    fill->writer = fill->waiter.wakeup = wakeup;
    pthread_mutex_unlock(&fill->shard->lock);
}

static bool add_chunk(struct fill *fill, size_t waiting)
{
    size_t capacity = MIN(MAX_CHUNK_SIZE, MAX(waiting, MAX(MIN_CHUNK_SIZE, fill->received / 2)));
    bool is_too_large = fill->received + waiting > fill->cache->max_object;
    /* In the end, the chunks are copied into a body of the same size again. */
    bool is_refused = !is_too_large && !is_admitted(fill, body_cost(capacity) + fill->received);
    bool has_space = cache_make_space(fill->cache, body_cost(capacity));
    struct body *chunk = body_create(&fill->cache->budget, capacity);
    if (!chunk)
        return false;
    pthread_mutex_lock(&fill->shard->lock);
    if (is_too_large)
        shard_set_hit_for_pass(fill->shard, fill->hash, true);
    if (is_too_large || is_refused || !has_space)
        cancel_store(fill);
    if (!fill->first)
        body_detach(fill->last);
    fill->last->next = body_retain(chunk);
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

/* Returns false if a purge has cancelled the store meanwhile, and a chunk has been spilled. */
static bool copy_chunks(struct body *whole, struct body *first)
{
    for (struct body *chunk = first; chunk; chunk = chunk->next) {
        if (!body_pin(chunk))
            return false;
        memcpy(whole->bytes + whole->length, chunk->bytes, chunk->length);
        whole->length += chunk->length;
        body_unpin(chunk);
    }
    return true;
}

/* Returns the body to store, or NULL. A chain of chunks is copied into one block of the exact
 * size. */
static struct body *whole_body(struct fill *fill)
{
    pthread_mutex_lock(&fill->shard->lock);
    struct body *first = body_retain(fill->first);
    pthread_mutex_unlock(&fill->shard->lock);
    if (!first || fill->length == fill->received)
        return first;
    bool fits = fill->length == UINT64_MAX && fill->received <= fill->cache->max_object;
    struct body *whole = fits ? cache_create_body(fill->cache, fill->received) : NULL;
    if (whole && !copy_chunks(whole, first)) {
        body_release(whole);
        whole = NULL;
    }
    body_release(first);
    return whole;
}

/* Stores the object, and cancels older fills of the same variant so that they cannot replace it. */
static void store(struct fill *fill)
{
    LIST_EACH (node, &fill->shard->fills) {
        struct fill *earlier = CONTAINER_OF(node, struct fill, link);
        if (earlier == fill)
            break;
        if (earlier->object && objects_are_same_variant(earlier->object, fill->object))
            cancel_store(earlier);
    }
    if (shard_store(fill->cache, fill->object) && !object_is_slice(fill->object))
        cache_count(fill->cache, CACHE_STORED, 1);
}

void fill_write(struct fill *fill, struct slice data, bool is_last)
{
    bool is_kept = fill->state == FILL_STREAMING && append(fill, data);
    if (is_kept && !is_last)
        return;
    struct body *whole = is_kept ? whole_body(fill) : NULL;
    pthread_mutex_lock(&fill->shard->lock);
    if (!is_kept) {
        cancel_store(fill);
        fill->state = FILL_TRUNCATED;
        wake_readers(fill);
    }
    if (whole && !fill->object->body)
        fill->object->body = body_retain(whole);
    if (whole && fill->first)
        store(fill);
    if (whole)
        body_detach(whole); /* does nothing if the body has been stored */
    body_release(whole);
    if (is_last)
        end_and_unlock(fill, is_kept ? FILL_COMPLETE : FILL_TRUNCATED);
    else
        pthread_mutex_unlock(&fill->shard->lock);
}

/* How much of the received body the reader keeps from being freed. A reader of a range may have a
 * position far beyond the chunk that it still holds. */
static uint64_t lag_of(const struct fill *fill, const struct cache_reader *reader)
{
    uint64_t held_from = reader->body == fill->last ? reader->position : reader->body_start;
    return fill->received - MIN(held_from, fill->received);
}

/* A body that will not be stored is fetched at the pace of its quickest reader, and what slower
 * readers still need is spilled. They set the pace only if there is no room for it. */
static bool is_congested(struct fill *fill)
{
    uint64_t least_lag = UINT64_MAX;
    uint64_t most_lag = 0;
    LIST_EACH (node, &fill->readers) {
        uint64_t lag = lag_of(fill, CONTAINER_OF(node, struct cache_reader, link));
        least_lag = MIN(least_lag, lag);
        most_lag = MAX(most_lag, lag);
    }
    struct spill *spill = &fill->cache->spill;
    return most_lag > 0 && (least_lag > MAX_READ_AHEAD || most_lag > spill_max_lag(spill) ||
                            spill_must_wait(spill, &fill->waiter));
}

struct fill_needs fill_needs(struct fill *fill)
{
    pthread_mutex_lock(&fill->shard->lock);
    bool is_kept = list_is_linked(&fill->link);
    struct fill_needs needs = {.has_readers = !list_is_empty(&fill->readers)};
    needs.is_wanted = fill->state != FILL_TRUNCATED && (is_kept || needs.has_readers);
    needs.is_congested =
        !is_kept && fill->length == UINT64_MAX && fill->writer && is_congested(fill);
    pthread_mutex_unlock(&fill->shard->lock);
    return needs;
}

static bool is_selected(struct fill *fill, const struct selector *selector)
{
    if (selector->kind != SELECT_TAG)
        return selector_matches_key(selector, fill_key(fill));
    if (fill->object)
        return object_has_tag(fill->object, tag_id(selector->text));
    if (fill->purged_tag_count == MAX_PURGED_TAGS)
        return true;
    fill->purged_tags[fill->purged_tag_count++] = tag_id(selector->text);
    return false;
}

void fills_invalidate(struct cache_shard *shard, const struct selector *selector)
{
    LIST_EACH (node, &shard->fills) {
        struct fill *fill = CONTAINER_OF(node, struct fill, link);
        if (is_selected(fill, selector))
            cancel_store(fill);
    }
}
