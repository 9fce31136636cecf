#include "base/ring.h"

#include <stdlib.h>

#include "base/prefetch.h"

#define MAX_PREFETCH 1024

/* Each record follows a word that holds the distance to the next; 0 means "wrap around". */
typedef uint64_t stride;

static stride *stride_at(const struct ring *ring, size_t position)
{
    return (stride *)(ring->bytes + (position & (ring->size - 1)));
}

static size_t space_before_wrap(const struct ring *ring, size_t position)
{
    return ring->size - (position & (ring->size - 1));
}

bool ring_init(struct ring *ring, size_t size)
{
    *ring = (struct ring){.bytes = malloc(size), .size = size};
    return ring->bytes != NULL;
}

void ring_free(struct ring *ring)
{
    free(ring->bytes);
    ring->bytes = NULL;
}

void *ring_reserve(struct ring *ring, size_t length)
{
    size_t start = atomic_load_explicit(&ring->written, memory_order_relaxed);
    size_t needed = sizeof(stride) + roundup(length, sizeof(stride));
    size_t skipped = needed > space_before_wrap(ring, start) ? space_before_wrap(ring, start) : 0;
    size_t end = start + skipped + needed;
    if (end - ring->cached_read > ring->size)
        ring->cached_read = atomic_load_explicit(&ring->read, memory_order_acquire);
    if (end - ring->cached_read > ring->size)
        return NULL;
    *stride_at(ring, start) = 0;
    *stride_at(ring, start + skipped) = needed;
    ring->reserved = end;
    return stride_at(ring, start + skipped) + 1;
}

/* Publishing waits for the record's stores, and a large ring's space has long left the cache. So
 * the space for a next record of the same size is loaded in the meantime. */
void ring_publish(struct ring *ring)
{
    size_t size = ring->reserved - atomic_load_explicit(&ring->written, memory_order_relaxed);
    ring->written = ring->reserved;
    prefetch(stride_at(ring, ring->reserved),
             MIN(MIN(size + CACHE_LINE, MAX_PREFETCH), space_before_wrap(ring, ring->reserved)));
}

const void *ring_next(struct ring *ring)
{
    if (ring_is_empty(ring))
        return NULL;
    if (*stride_at(ring, ring->read_cursor) == 0)
        ring->read_cursor += space_before_wrap(ring, ring->read_cursor);
    const stride *record = stride_at(ring, ring->read_cursor);
    ring->read_cursor += *record;
    return record + 1;
}

void ring_release(struct ring *ring)
{
    atomic_store_explicit(&ring->read, ring->read_cursor, memory_order_release);
}
