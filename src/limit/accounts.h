/* A hash table of accounts, by fingerprint. An account is what one key has used of a limit. The
 * table grows by linear hashing, one chain at a time, so no insertion rehashes the whole table. One
 * thread at a time may use a table. */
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

/* The table must be empty, or zeroed. */
void accounts_free(struct accounts *accounts);

struct account *accounts_find(const struct accounts *accounts, uint64_t fingerprint);

/* Returns the new account, which has used nothing, or NULL if out of memory. */
struct account *accounts_add(struct accounts *accounts, uint64_t fingerprint);

/* Visits the accounts whose fingerprint is `group` modulo `group_count`, which is a `base_size`
 * that the table has or once had. A walk of all groups meets no account twice, even if the table
 * grows. */
void accounts_each_in_group(struct accounts *accounts, size_t group, size_t group_count,
                            void (*visit)(struct account *, void *), void *context);

/* Visits up to `chains` chains, starting where the last sweep stopped, and frees each account for
 * which `should_keep` is false. Returns the number freed. */
size_t accounts_sweep(struct accounts *accounts, size_t chains,
                      bool (*should_keep)(struct account *, void *), void *context);
