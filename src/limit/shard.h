/* The inside of a limiter, shared by limiter.c, which judges, and shard.c, which keeps
 * the books. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "limit/accounts.h"
#include "limit/limiter.h"

#define OVERFLOW_FINGERPRINT 0

struct shard {
    pthread_mutex_t lock;
    struct limiter_settings settings;
    struct accounts accounts;
    struct list queue_heads; /* of the lines */
    struct offenders offenders;
};

struct limiter {
    atomic_size_t key_count;
    atomic_size_t waiting;
    struct shard shards[LIMITER_SHARDS];
};

/* Returns the shard, locked. */
struct shard *shard_lock(struct limiter *limiter, uint64_t fingerprint);

/* Locks a shard and returns the key's account in it, made if need be. When the table is full that
 * is the shared one, and `fingerprint` is changed. NULL only without memory. */
struct account *shard_lock_account(struct limiter *limiter, uint64_t *fingerprint, nanos now,
                                   struct shard **locked);

void shard_clear_meter(const struct shard *shard, struct meter *meter);
