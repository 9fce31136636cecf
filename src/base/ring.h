/* A lock-free ring buffer that carries records of any length from one writer thread to one reader
 * thread. The reader reads all available records and then frees their space in one step, so a busy
 * ring needs little synchronisation. */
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
    size_t cached_read; /* the value of `read` that the writer last loaded */

    alignas(CACHE_LINE) atomic_size_t read;
    size_t read_cursor;
};

/* `size` is a power of two. */
bool ring_init(struct ring *ring, size_t size);
void ring_free(struct ring *ring);

/* For the writer. ring_reserve returns aligned space for one record, or NULL if the ring is too
 * full. ring_publish then makes the record visible to the reader. */
void *ring_reserve(struct ring *ring, size_t length);
void ring_publish(struct ring *ring);

/* For the reader. ring_next returns the next record, or NULL. Records stay valid until
 * ring_release. */
const void *ring_next(struct ring *ring);
void ring_release(struct ring *ring);

static inline bool ring_is_empty(const struct ring *ring)
{
    return ring->written == ring->read_cursor;
}
