/* A numeric key goes to the candidate whose range holds it, and to no other. */
#include "upstream/pick/range.h"

#include <stdlib.h>

#include "base/address.h"

struct shard {
    struct key_range range;
    int index;
    bool has_weight;
};

struct shards {
    struct picker picker;
    size_t count;
    struct shard items[]; /* in order; none overlap */
};

bool range_number_of(struct slice text, uint64_t *number)
{
    struct ip ip;
    if (slice_to_number(text, number))
        return true;
    if (!ip_parse(text, &ip) || !ip_is_v4(&ip))
        return false;
    *number = ntohl(ip.bits.s6_addr32[3]);
    return true;
}

static int by_first(const void *left, const void *right)
{
    uint64_t a = ((const struct shard *)left)->range.first;
    uint64_t b = ((const struct shard *)right)->range.first;
    return (a > b) - (a < b);
}

static struct picker *build(struct candidates all)
{
    struct shards *shards = calloc(1, sizeof *shards + all.count * sizeof shards->items[0]);
    if (!shards)
        return NULL;
    for (size_t i = 0; i < all.count; i++)
        shards->items[shards->count++] =
            (struct shard){all.items[i].range, (int)i, all.items[i].weight > 0};
    qsort(shards->items, shards->count, sizeof shards->items[0], by_first);
    return &shards->picker;
}

static int against_range(const void *key, const void *shard)
{
    uint64_t number = *(const uint64_t *)key;
    const struct key_range *range = &((const struct shard *)shard)->range;
    return (number > range->last) - (number < range->first);
}

/* If the key is a path, its last segment is the number. */
static const struct shard *shard_for(const struct picker *self, struct slice key)
{
    const struct shards *shards = (const struct shards *)self;
    const char *slash = slice_starts_with(key, "/") ? memrchr(key.data, '/', key.length) : NULL;
    uint64_t number;
    if (!range_number_of(slash ? slice_from(key, slash + 1 - key.data) : key, &number))
        return NULL;
    return bsearch(&number, shards->items, shards->count, sizeof shards->items[0], against_range);
}

static bool covers_key(const struct picker *self, struct slice key)
{
    return shard_for(self, key) != NULL;
}

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct shard *shard = shard_for(self, request->key);
    return shard && shard->has_weight && request->is_usable(request, shard->index) ? shard->index
                                                                                   : PICK_NONE;
}

const struct picker_kind range_picker = {
    .name = "range",
    .uses_key = true,
    .has_no_shares = true,
    .why_keys_move = "ranges have changed hands; move only their edges",
    .build = build,
    .pick = pick,
    .covers_key = covers_key,
};
