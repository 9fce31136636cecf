/* What the files of this folder share. It is for the maintenance thread, unless it says otherwise.
 */
#pragma once

#include "cache/cache.h"

/* What the index leaves of the cache's memory. Any thread may call this. */
static inline size_t memory_for_objects(struct disk_cache *disk)
{
    size_t size = cache_of(disk)->size;
    return size - MIN(size, disk->tier.index.bytes);
}

/* In queue.c. */

/* Takes an object off the list of unwritten ones. The caller holds the disk's lock. */
void disk_unqueue(struct disk_cache *disk, struct object *object);

/* Whether invalidated keys are being noted, as they are until the folder has been opened, locked
 * and loaded. Any thread but the maintenance thread holds the disk's lock. */
static inline bool disk_notes_invalidations(const struct disk_cache *disk)
{
    return disk->invalidated.word_count > 0;
}

/* Whether files of this key that the load has yet to find are out of date. The caller holds the
 * disk's lock. */
static inline bool disk_is_invalidated(const struct disk_cache *disk, uint64_t key)
{
    return disk_notes_invalidations(disk) && bloom_has(&disk->invalidated, key);
}

/* In lookup.c. Has the lookups that wait for the disk look again. */
void disk_wake_waiters(struct disk_cache *disk);

/* In writer.c. */

/* Writes the next queued object, or returns false if there is none. */
bool disk_write_next(struct disk_cache *disk);
void disk_remove_queued(struct disk_cache *disk);

/* Writes a new file: `header`, the object's body and the checksum. `version`, if it is not NULL,
 * describes the finished file. Returns an errno, or 0, and leaves no file after a failure. */
int disk_write_file(struct disk_cache *disk, const char *name, struct slice header,
                    const struct body *body, struct file_version *version);
void disk_report_write_error(struct disk_cache *disk, int error);

/* In files.c. Names are relative to the cache's folder. */

/* A failure of these is logged, and fails every later purge. */
void disk_remove_file(struct disk_cache *disk, const char *name);
void disk_list(struct disk_cache *disk, const char *folder,
               void (*visit)(struct disk_cache *disk, const char *name, void *context),
               void *context);

/* In numbered_files.c, for the files of a folder that is a copy of memory. */

struct numbered_name {
    char string[24];
};

struct numbered_name numbered_name_of(uint64_t number);

bool numbered_files_exist(struct disk_cache *disk);

/* Loads the files into memory or, if there is a tier, moves them there. */
void numbered_files_load(struct disk_cache *disk);
void numbered_files_clear(struct disk_cache *disk);
