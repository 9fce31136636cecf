/* The inside of a limiter, shared by limiter.c, which judges requests, shard.c, which keeps the
 * accounts, and limiter_save.c, which reads them out. Any thread may use a shard under its lock. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "limit/accounts.h"
#include "limit/limiter.h"

#define OVERFLOW_FINGERPRINT 0

/* The accounts of one shard that have changed since they were last saved. */
struct changes {
    bool is_tracked; /* false until the first save, and once a change could not be listed */
    uint64_t *fingerprints;
    size_t count;
    size_t capacity;
};

struct shard {
    pthread_mutex_t lock;
    struct limiter_settings settings;
    struct accounts accounts;
    struct list queue_heads; /* the first request in each key's queue */
    struct offenders offenders;
    struct changes changes;
    nanos changed_at; /* the latest time at which a meter changed */
};

struct limiter {
    atomic_uint holders;
    atomic_size_t key_count;
    atomic_size_t waiting;
    struct shard shards[LIMITER_SHARDS];
};

#define EACH_SHARD(shard, limiter)                                                            \
    for (struct shard *shard = (limiter)->shards; shard < (limiter)->shards + LIMITER_SHARDS; \
         shard++)

/* Returns the shard, locked. */
struct shard *shard_lock(struct limiter *limiter, uint64_t fingerprint);

/* Locks a shard and returns the key's account, creating it if needed. If the table is full, returns
 * the overflow account and changes `fingerprint` to match. Returns NULL only if out of memory. */
struct account *shard_lock_account(struct limiter *limiter, uint64_t *fingerprint, nanos now,
                                   struct shard **locked);

void shard_clear_meter(const struct shard *shard, struct meter *meter);

/* Notes that the account's meter has changed, so that the next save includes it. */
void shard_mark_changed(struct shard *shard, struct account *account, nanos now);

/* Drops the list of changes, so that the next save must read every account. */
void shard_stop_tracking(struct shard *shard);
