/* The disk tier: the files that a cache with disk_size keeps, and their index.
 *
 * Every object that is stored in memory is written to the tier, and cannot be evicted from memory
 * before that. So memory holds some of what the tier holds. A hit from disk is sent from its file,
 * and only an object that proves hot is read back into memory.
 *
 * These functions are for the maintenance thread, unless they say otherwise. */
#pragma once

#include "cache/disk/index.h"
#include "io/timer.h"

/* An empty file that vouches for the tier's files. A release without a tier would not purge those,
 * but takes this for a damaged object and deletes it. */
#define TIER_MARKER "4000000000000000.object"

struct disk_cache;

struct disk_tier {
    atomic_bool is_open;
    _Atomic uint64_t size;     /* disk_size */
    _Atomic uint64_t bytes;    /* on disk, with the folders themselves */
    _Atomic size_t open_bytes; /* of memory; see open_objects.h */
    atomic_uchar epoch; /* advances as the eviction queue turns; 0 if there never was a tier */

    /* Under the disk's lock. */
    struct disk_index index;
    struct open_file *folder; /* the cache's folder, for the threads that read */
    unsigned unlisted;        /* a bit for each subfolder whose files are not in the index yet */
    unsigned awaited;         /* the same for those that a lookup is waiting for */
    uint64_t bytes_hit;       /* in all the files that lookups have found */
    struct list leases;
    struct list reads[64]; /* the unfinished ones, by the file's number; see lookup.c */
    size_t read_count;

    /* Used only by the maintenance thread. */
    struct list queue; /* oldest first */
    size_t file_count;
    size_t slice_count;
    size_t turns_in_epoch;
    size_t index_bytes_counted; /* in the cache's budget */
    uint64_t block_size;
    uint64_t folder_bytes[SUBFOLDER_COUNT + 1]; /* the last is for what is not in a subfolder */
    unsigned unsynced;                          /* a bit for each subfolder */
    nanos evicts_for_space_from;
    bool has_warned_of_index;
    struct timer orphan_timer;
};

/* In tier.c. */

/* Makes room and writes the object's file. Returns its entry for tier_add, or NULL. */
struct disk_entry *tier_write(struct disk_cache *disk, const struct object *object,
                              uint64_t number);

/* The same for an object whose file is complete, and is to be renamed from `name`. */
struct disk_entry *tier_move_in(struct disk_cache *disk, const struct object *object,
                                uint64_t number, const char *name);

/* Adds the entry of a file, and removes it again unless `is_current`. The caller holds the disk's
 * lock. */
void tier_add(struct disk_cache *disk, struct disk_entry *entry, bool is_current);

void tier_remove(struct disk_cache *disk, struct disk_entry *entry);

/* Deletes the files of the entries that have been removed. */
void tier_remove_queued(struct disk_cache *disk);

/* Renames the entry's file. If that fails, the entry is removed. */
void tier_set_state(struct disk_cache *disk, struct disk_entry *entry, enum file_state state);

/* Evicts until the files and the index are within their bounds, with `extra` bytes to spare. */
void tier_make_room(struct disk_cache *disk, uint64_t extra);

bool tier_index_is_full(const struct disk_cache *disk);

/* Brings the cache's memory budget up to date with the index. */
void tier_count_index(struct disk_cache *disk);

/* In tier_folder.c. */

/* Returns false, with errno, if the tier cannot be used. Its files are not known until tier_load.
 */
bool tier_open(struct disk_cache *disk);
void tier_load(struct disk_cache *disk);

void tier_mark_folder(struct disk_cache *disk);

/* Forgets the files, and leaves them on disk. */
void tier_close(struct disk_cache *disk);

/* Deletes the files that are not in the index, which is all of them while the tier is closed. */
void tier_delete_unknown_files(struct disk_cache *disk);

/* Creates a subfolder if it is missing. A failure shows when a file is put there. */
void tier_make_subfolder(struct disk_cache *disk, unsigned subfolder);

/* Counts the blocks of a subfolder itself. For SUBFOLDER_COUNT, counts those above them. */
void tier_measure_folder(struct disk_cache *disk, unsigned subfolder);

/* Makes deletions and renames durable. Returns an errno, or 0. */
int tier_sync(struct disk_cache *disk);

/* In tier_purge.c. Returns how many objects were removed or marked. */
size_t tier_purge(struct disk_cache *disk, const struct purge *purge);

/* In orphans.c. An orphan is a slice whose sliced object has gone. */

/* Keeps one version's slices for a client that is reading them, even if they become orphans. Any
 * thread may take and return a lease. */
struct version_lease {
    struct list link;
    uint32_t version;
};

void tier_take_lease(struct disk_cache *disk, struct version_lease *lease, uint64_t version);
void tier_return_lease(struct disk_cache *disk, struct version_lease *lease);
bool tier_is_leased(struct disk_cache *disk, uint32_t version);

void tier_init_orphans(struct disk_cache *disk);

/* The first schedules a search of the whole index. The second runs it, if it is scheduled. */
void tier_remove_orphans_soon(struct disk_cache *disk);
void tier_remove_orphans_now(struct disk_cache *disk);
