/* The two MD5 hash rings: evenkeel's own, and libmemcached's, which labels and counts its points
 * differently. */
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

/* The plain MD5 calls neither allocate nor fail, and work where FIPS rules hide the EVP digest. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/md5.h>

#include "upstream/pick/hash_ring.h"

#define POINTS_PER_DIGEST 4
#define MEMCACHED_PORT "11211"

struct md5 {
    uint32_t words[POINTS_PER_DIGEST]; /* little-endian */
};

static struct md5 md5_of(struct slice head, struct slice tail)
{
    struct md5 digest;
    MD5_CTX md5;
    MD5_Init(&md5);
    MD5_Update(&md5, head.data, head.length);
    MD5_Update(&md5, tail.data, tail.length);
    MD5_Final((unsigned char *)digest.words, &md5);
    return digest;
}

static void add_points(struct hash_ring *ring, int owner, struct slice label, struct slice port,
                       unsigned digests)
{
    for (unsigned i = 0; i < digests; i++) {
        char suffix[48];
        snprintf(suffix, sizeof suffix, "%s%.*s-%u", port.length > 0 ? ":" : "", SLICE_ARGS(port),
                 i);
        struct md5 digest = md5_of(label, slice_of(suffix));
        for (size_t j = 0; j < POINTS_PER_DIGEST; j++)
            hash_ring_add(ring, le32toh(digest.words[j]), owner);
    }
}

static int by_name(const void *left, const void *right, void *candidates)
{
    const struct candidate *items = candidates;
    return strcmp(items[*(const int *)left].name, items[*(const int *)right].name);
}

static struct picker *build(struct candidates all)
{
    struct hash_ring *ring = hash_ring_create(all, total_weight_of(all) * POINTS_PER_WEIGHT);
    if (!ring)
        return NULL;
    /* Equal points go to the first name, so that the order of the list never matters. */
    qsort_r(ring->owners, ring->owner_count, sizeof(int), by_name, (void *)all.items);
    for (size_t i = 0; i < ring->owner_count; i++) {
        const struct candidate *candidate = &all.items[ring->owners[i]];
        add_points(ring, ring->owners[i], slice_of(candidate->name), slice_of(""),
                   candidate->weight * POINTS_PER_WEIGHT / POINTS_PER_DIGEST);
    }
    return hash_ring_sort(ring);
}

/* Rounds each step to a float as libmemcached does, which sometimes turns 40 digests into 39. */
static unsigned libmemcached_digests(unsigned weight, size_t total_weight, size_t count)
{
    volatile float digests = (float)weight / (float)total_weight;
    digests *= POINTS_PER_WEIGHT;
    digests /= POINTS_PER_DIGEST;
    digests *= (float)count;
    return (unsigned)digests;
}

static struct picker *build_libmemcached(struct candidates all)
{
    struct hash_ring *ring =
        hash_ring_create(all, all.count * (POINTS_PER_WEIGHT + POINTS_PER_DIGEST));
    if (!ring)
        return NULL;
    size_t total_weight = total_weight_of(all);
    for (size_t i = 0; i < ring->owner_count; i++) {
        const struct candidate *candidate = &all.items[ring->owners[i]];
        struct host_and_port label = host_and_port_of(candidate);
        add_points(ring, ring->owners[i], label.host,
                   slice_is(label.port, MEMCACHED_PORT) ? slice_of("") : label.port,
                   libmemcached_digests(candidate->weight, total_weight, ring->owner_count));
    }
    return hash_ring_sort(ring);
}

static int pick(const struct picker *self, const struct pick_request *request)
{
    return hash_ring_pick(self, request, le32toh(md5_of(request->key, slice_of("")).words[0]));
}

const struct picker_kind ketama_picker = {
    .name = "ketama",
    .uses_key = true,
    .max_total_weight = MAX_RING_WEIGHT,
    .build = build,
    .pick = pick,
};

const struct picker_kind libmemcached_ring_picker = {
    .name = "ketama",
    .uses_key = true,
    .build = build_libmemcached,
    .pick = pick,
};
