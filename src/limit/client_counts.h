/* Counts the open connections of each client of one listener, exactly and over all workers. A
 * client takes memory only while it has a connection. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "base/table.h"

#define CLIENT_COUNT_SHARDS 16

struct client_counts {
    uint64_t secret;
    struct client_count_shard {
        pthread_mutex_t lock;
        struct table by_hash;
    } shards[CLIENT_COUNT_SHARDS];
};

/* How one connection is counted. */
enum client_slot {
    CLIENT_SLOT_NONE,
    CLIENT_SLOT_HELD,
    CLIENT_SLOT_AWAITED, /* the client is at its limit, and this connection waits for a slot */
};

void client_counts_init(struct client_counts *counts, uint64_t secret);

/* Every slot must have been released. */
void client_counts_finish(struct client_counts *counts);

/* Tries to get a slot for a connection, whose `*slot` is NONE or AWAITED, and updates `*slot`. At
 * most `max` of a client's connections hold a slot, and at most `max` more await one; beyond that
 * `*slot` stays NONE. Returns false if memory ran out. */
bool client_counts_acquire(struct client_counts *counts, uint64_t client, unsigned max,
                           enum client_slot *slot);

void client_counts_release(struct client_counts *counts, uint64_t client, enum client_slot slot);
