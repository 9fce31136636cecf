#include "upstream/pick/hash_ring.h"

#include <stdlib.h>

struct hash_ring *hash_ring_create(struct candidates all, size_t max)
{
    struct hash_ring *ring =
        calloc(1, sizeof *ring + max * sizeof(struct point) + all.count * sizeof(int));
    if (!ring)
        return NULL;
    ring->owners = (int *)(ring->points + max);
    for (size_t i = 0; i < all.count; i++) {
        if (all.items[i].weight > 0)
            ring->owners[ring->owner_count++] = (int)i;
    }
    return ring;
}

static void distribute(const struct point *from, struct point *to, size_t count, unsigned shift)
{
    size_t starts[256 + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].position >> shift & 0xff) + 1]++;
    for (size_t byte = 1; byte < LENGTH_OF(starts); byte++)
        starts[byte] += starts[byte - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[from[i].position >> shift & 0xff]++] = from[i];
}

/* A radix sort: it keeps equal points in order, and is far quicker than qsort on millions. */
struct picker *hash_ring_sort(struct hash_ring *ring)
{
    struct point *spare = calloc(ring->count + 1, sizeof *spare);
    if (!spare) {
        free(ring);
        return NULL;
    }
    for (unsigned shift = 0; shift < 32; shift += 16) {
        distribute(ring->points, spare, ring->count, shift);
        distribute(spare, ring->points, ring->count, shift + 8);
    }
    free(spare);
    return &ring->picker;
}

/* Positions are spread evenly, so a guess and a few widening steps beat a full binary search. */
static size_t first_at_or_after(const struct hash_ring *ring, uint32_t position)
{
    size_t low = (uint64_t)position * ring->count >> 32;
    size_t high = low;
    for (size_t step = 16; low > 0 && ring->points[low - 1].position >= position; step *= 4)
        low -= MIN(low, step);
    for (size_t step = 16; high < ring->count && ring->points[high].position < position; step *= 4)
        high = MIN(ring->count, high + step);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ring->points[middle].position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int hash_ring_pick(const struct picker *self, const struct pick_request *request, uint32_t position)
{
    const struct hash_ring *ring = (const struct hash_ring *)self;
    size_t start = first_at_or_after(ring, position);
    for (size_t step = 0; step < ring->count; step++) {
        int owner = ring->points[(start + step) % ring->count].owner;
        if (request->is_usable(request, owner))
            return owner;
        if (step == ring->owner_count && !any_is_usable(request, ring->owners, ring->owner_count))
            break;
    }
    return PICK_NONE;
}

static bool split_label(const char *label, struct host_and_port *parts)
{
    const char *colon = strrchr(label, ':');
    uint64_t port;
    if (slice_starts_with(slice_of(label), "unix:"))
        *parts = (struct host_and_port){slice_of(label + strlen("unix:")), SLICE("")};
    else if (colon && slice_to_number(slice_of(colon + 1), &port))
        *parts = (struct host_and_port){slice_between(label, colon), slice_of(colon + 1)};
    else
        return false;
    return true;
}

struct host_and_port host_and_port_of(const struct candidate *candidate)
{
    struct host_and_port parts = {slice_of(candidate->name), SLICE("")};
    if (!split_label(candidate->name, &parts) && candidate->address)
        split_label(candidate->address, &parts);
    return parts;
}
