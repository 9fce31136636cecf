/* Records of any length from one thread to one other, with no lock. The reader takes all that is
 * there and gives the room back in one step, so a busy ring costs each side almost nothing. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "base/macros.h"
#include "base/slice.h"

struct ring {
    alignas(CACHE_LINE) char *bytes;
    size_t size;

    alignas(CACHE_LINE) atomic_size_t written; /* positions only ever grow */
    size_t reserved;
    size_t cached_read; /* the writer's last look at `read` */

    alignas(CACHE_LINE) atomic_size_t read;
    size_t read_cursor;
};

/* `size` is a power of two. */
bool ring_init(struct ring *ring, size_t size);
void ring_free(struct ring *ring);

/* For the writer: aligned room for one record, or NULL if the ring is too full; then publish it. */
void *ring_reserve(struct ring *ring, size_t length);
void ring_publish(struct ring *ring);

/* For the reader: the next record, or NULL. Records stay valid until the release. */
const void *ring_next(struct ring *ring);
void ring_release(struct ring *ring);

static inline bool ring_is_empty(const struct ring *ring)
{
    return ring->written == ring->read_cursor;
}
