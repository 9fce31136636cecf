/* A consistent hash ring: points on a circle, each owned by a candidate. A key belongs to the first
 * usable point at or after its own position. The three ketama rings differ only in how they make
 * points and positions. Any thread may pick from a sorted ring. */
#pragma once

#include "upstream/pick/picker.h"

#define POINTS_PER_WEIGHT 160
#define MAX_RING_WEIGHT 25000

struct point {
    uint32_t position;
    int owner;
};

struct hash_ring {
    struct picker picker;
    size_t owner_count;
    int *owners; /* each candidate that has weight, once, in listed order */
    size_t count;
    struct point points[];
};

/* Allocates a ring for up to `max` points, which the caller adds. Returns NULL without memory. */
struct hash_ring *hash_ring_create(struct candidates all, size_t max);

static inline void hash_ring_add(struct hash_ring *ring, uint32_t position, int owner)
{
    ring->points[ring->count++] = (struct point){position, owner};
}

/* Sorts the points, and keeps equal ones in the order of adding. Frees the ring on failure. */
struct picker *hash_ring_sort(struct hash_ring *ring);

int hash_ring_pick(const struct picker *self, const struct pick_request *request,
                   uint32_t position);

/* How nginx and libmemcached would label a backend: by its name if that is a host and port, or else
 * by its address. */
struct host_and_port {
    struct slice host;
    struct slice port;
} host_and_port_of(const struct candidate *candidate);
