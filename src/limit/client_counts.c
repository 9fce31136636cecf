#include "limit/client_counts.h"

#include <stdlib.h>

#include "base/hash.h"

struct client_count {
    uint64_t hash; /* keyed, so that clients cannot choose addresses that collide in the table */
    unsigned held;
    unsigned awaited;
};

static struct slice as_key(const uint64_t *hash)
{
    return (struct slice){(const char *)hash, sizeof *hash};
}

void client_counts_init(struct client_counts *counts, uint64_t secret)
{
    counts->secret = secret;
    for (size_t i = 0; i < CLIENT_COUNT_SHARDS; i++)
        counts->shards[i] = (struct client_count_shard){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void client_counts_finish(struct client_counts *counts)
{
    for (size_t i = 0; i < CLIENT_COUNT_SHARDS; i++)
        table_free(&counts->shards[i].by_hash);
}

static struct client_count *find_or_add(struct table *by_hash, uint64_t hash)
{
    struct client_count *count = table_get(by_hash, as_key(&hash));
    if (count)
        return count;
    count = malloc(sizeof *count);
    if (!count)
        return NULL;
    *count = (struct client_count){.hash = hash};
    if (table_put(by_hash, as_key(&count->hash), count))
        return count;
    free(count);
    return NULL;
}

bool client_counts_acquire(struct client_counts *counts, uint64_t client, unsigned max,
                           enum client_slot *slot)
{
    uint64_t hash = hash_pair(client, counts->secret);
    struct client_count_shard *shard = &counts->shards[hash % CLIENT_COUNT_SHARDS];
    pthread_mutex_lock(&shard->lock);
    struct client_count *count = find_or_add(&shard->by_hash, hash);
    if (count && count->held < max) {
        count->held++;
        count->awaited -= *slot == CLIENT_SLOT_AWAITED;
        *slot = CLIENT_SLOT_HELD;
    } else if (count && *slot == CLIENT_SLOT_NONE && count->awaited < max) {
        count->awaited++;
        *slot = CLIENT_SLOT_AWAITED;
    }
    pthread_mutex_unlock(&shard->lock);
    return count != NULL;
}

void client_counts_release(struct client_counts *counts, uint64_t client, enum client_slot slot)
{
    if (slot == CLIENT_SLOT_NONE)
        return;
    uint64_t hash = hash_pair(client, counts->secret);
    struct client_count_shard *shard = &counts->shards[hash % CLIENT_COUNT_SHARDS];
    pthread_mutex_lock(&shard->lock);
    struct client_count *count = table_get(&shard->by_hash, as_key(&hash));
    count->held -= slot == CLIENT_SLOT_HELD;
    count->awaited -= slot == CLIENT_SLOT_AWAITED;
    if (count->held == 0 && count->awaited == 0) {
        table_remove(&shard->by_hash, as_key(&hash));
        free(count);
    }
    pthread_mutex_unlock(&shard->lock);
}
