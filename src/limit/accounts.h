/* Accounts by fingerprint. The table grows by linear hashing: one chain is split at a time, so no
 * caller pays for all. One thread at a time. */
#pragma once

#include "limit/meter/meter.h"

struct account {
    struct account *next;
    uint64_t fingerprint;
    struct meter meter;
    uint32_t in_flight;
    uint32_t waiting : 31;
    uint32_t is_changed : 1; /* the meter has changed since it was last saved */
};

struct accounts {
    struct account **chains;
    size_t base_size; /* a power of two; the chains below `split` have been divided in two */
    size_t split;
    size_t count;
    size_t sweep_at;
};

bool accounts_init(struct accounts *accounts);

/* It must be empty, or zeroed. */
void accounts_free(struct accounts *accounts);

struct account *accounts_find(const struct accounts *accounts, uint64_t fingerprint);

/* A zeroed one, or NULL. */
struct account *accounts_add(struct accounts *accounts, uint64_t fingerprint);

/* Visits the accounts whose fingerprint is `group` modulo `group_count`, which is a `base_size`
 * that the table has or once had. A walk of all groups meets no account twice, even if the table
 * grows. */
void accounts_each_in_group(struct accounts *accounts, size_t group, size_t group_count,
                            void (*visit)(struct account *, void *), void *context);

/* Goes on through up to `chains` more, and frees the accounts that are not kept. Returns
 * how many. */
size_t accounts_sweep(struct accounts *accounts, size_t chains,
                      bool (*should_keep)(struct account *, void *), void *context);
