/* The disk tier's index, with an entry for each file, by the hash of the key. The disk's lock
 * guards it. Only the maintenance thread adds and deletes entries, so that thread may read it
 * without the lock. Other threads remove an entry by marking it, and lookups then pass over it. */
#pragma once

#include "cache/disk/summary.h"

/* There are many tables, so that growing one holds the lock only briefly. */
#define DISK_TABLE_COUNT 64
#define MAX_DISK_USES 3

struct disk_entry {
    struct disk_entry *next_in_bucket;
    struct disk_entry *next_removed;
    struct list queue_link; /* used only by the maintenance thread */
    uint32_t verified_as;   /* see read.c; 0 until the file's checksum has been verified */
    atomic_bool is_removed;
    atomic_uchar uses;
    uint8_t period; /* the one that the next two fields are about; see lookup.c */
    uint8_t recent_hits : 7;
    bool was_promoted : 1;
    struct summary summary;
    uint64_t filter[];
};

struct disk_table {
    struct disk_entry **buckets;
    size_t width; /* a power of two, or 0 */
    size_t count;
};

/* An index is empty when it is zeroed, but for its secret. */
struct disk_index {
    uint64_t secret;
    struct disk_entry *removed; /* entries whose files have yet to be deleted */
    _Atomic size_t count;       /* of entries that are not removed, without slices */
    _Atomic size_t bytes;       /* of memory */
    struct disk_table tables[DISK_TABLE_COUNT];
};

/* Returns an entry that is in no index, or NULL if out of memory. */
struct disk_entry *disk_entry_create(const struct summary *summary, const uint64_t *filter);

static inline struct file_name disk_entry_name(const struct disk_entry *entry)
{
    return summary_name(&entry->summary, entry->filter);
}

static inline void disk_entry_count_use(struct disk_entry *entry)
{
    STORE_RELAXED(entry->uses, MIN(entry->uses + 1, MAX_DISK_USES));
}

/* Of two entries that cannot both be current, the one with the lower number is then removed, and
 * that may be the new one. */
void disk_index_add(struct disk_index *index, struct disk_entry *entry);

/* Frees an entry that has been taken from `removed`. */
void disk_index_delete(struct disk_index *index, struct disk_entry *entry);

/* Frees every entry. */
void disk_index_clear(struct disk_index *index);

/* These do nothing to an entry that is removed already. */
void disk_index_remove(struct disk_index *index, struct disk_entry *entry);
bool disk_index_remove_key(struct disk_index *index, uint64_t key);

/* A rival is an entry that an object with this summary would replace: the same variant, or any
 * variant that has the same source and other Vary names. */
bool disk_index_has_rival(const struct disk_index *index, const struct summary *summary);
void disk_index_remove_rivals(struct disk_index *index, const struct summary *summary);

/* These find the entries of one key. */
struct disk_entry *disk_index_first(const struct disk_index *index, uint64_t key);
struct disk_entry *disk_index_next(const struct disk_entry *entry);
struct disk_entry *disk_index_find(const struct disk_index *index, uint64_t key, uint64_t number);

/* `visit` may remove entries, but may not add or delete any. */
void disk_index_each(struct disk_index *index,
                     void (*visit)(struct disk_entry *entry, void *context), void *context);
