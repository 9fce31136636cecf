/* The ring of nginx's "hash ... consistent": a chain of CRC-32s for each candidate. */
#include <endian.h>
#include <zlib.h>

#include "upstream/pick/hash_ring.h"

static uint32_t add_to_crc(uint32_t crc, struct slice bytes)
{
    return bytes.length > 0 ? crc32_z(crc, (const Bytef *)bytes.data, bytes.length) : crc;
}

static void add_points(struct hash_ring *ring, const struct candidate *candidate, int owner)
{
    struct host_and_port label = host_and_port_of(candidate);
    uint32_t base =
        add_to_crc(add_to_crc(add_to_crc(0, label.host), (struct slice){"", 1}), label.port);
    uint32_t previous = 0;
    for (unsigned i = 0; i < candidate->weight * POINTS_PER_WEIGHT; i++) {
        uint32_t position = add_to_crc(base, (struct slice){(char *)&previous, sizeof previous});
        hash_ring_add(ring, position, owner);
        previous = htole32(position);
    }
}

static void drop_equal_points(struct hash_ring *ring)
{
    size_t kept = 0;
    for (size_t i = 0; i < ring->count; i++) {
        if (kept == 0 || ring->points[i].position != ring->points[kept - 1].position)
            ring->points[kept++] = ring->points[i];
    }
    ring->count = kept;
}

static struct picker *build(struct candidates all)
{
    struct hash_ring *ring = hash_ring_create(all, total_weight_of(all) * POINTS_PER_WEIGHT);
    if (!ring)
        return NULL;
    for (size_t i = 0; i < all.count; i++)
        add_points(ring, &all.items[i], (int)i);
    if (!hash_ring_sort(ring))
        return NULL;
    drop_equal_points(ring);
    return &ring->picker;
}

static int pick(const struct picker *self, const struct pick_request *request)
{
    return hash_ring_pick(self, request, add_to_crc(0, request->key));
}

const struct picker_kind nginx_ring_picker = {
    .name = "ketama",
    .uses_key = true,
    .max_total_weight = MAX_RING_WEIGHT,
    .build = build,
    .pick = pick,
};
