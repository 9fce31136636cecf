/* A cache's copy on disk, with one file for each object. The maintenance thread writes the files in
 * the background, and loads them when the directory is opened. A file's number is never reused, and
 * a file is removed before its replacement is written. So a crash can lose objects, but cannot
 * bring back an old one. */
#pragma once

#include "cache/disk/clock.h"
#include "cache/object.h"
#include "io/wakeup.h"

#define INVALIDATED_BITS 4096

/* Maps a route's source hash in version 1 files to its current source hash. */
struct source_migration {
    uint64_t from;
    uint64_t to;
    bool is_safe; /* no setting that `from` omitted can have affected the route's objects */
};

struct disk_cache {
    pthread_mutex_t lock; /* lock order: a shard's lock first, then this one */
    bool is_enabled;      /* writes and removals are being queued */
    bool is_loading;
    struct list unwritten;
    struct text to_remove;                       /* the numbers of files to remove */
    uint64_t invalidated[INVALIDATED_BITS / 64]; /* keys that were invalidated during the load */
    struct wakeup wakeup;

    /* Used only by the maintenance thread. */
    char *path;
    int fd; /* of the directory; -1 unless it is open and locked */
    bool is_released;
    bool has_removed;
    int error; /* an errno if the directory may still hold removed objects, or 0 */
    uint64_t last_number;
    struct disk_clock clock;
    ARRAY_OF(const struct source_migration) migrations; /* during the load */

    /* Set by the control thread. */
    char *configured_path;
    atomic_uint pending_changes;
    atomic_bool is_stopping;
};

/* For the control thread. */
void disk_init(struct disk_cache *disk);
void disk_finish(struct disk_cache *disk);

/* Switches to the directory `path`, or to none if `path` is NULL. The old directory is emptied,
 * since purges would no longer reach it. `migrations` holds a struct source_migration for each of
 * the cache's routes, and is copied. */
void disk_set_path(struct disk_cache *disk, const char *path, struct slice migrations);

/* Waits until the directory is loaded or the deadline passes. Loading continues after the
 * deadline. */
void disk_await_load(struct disk_cache *disk, nanos deadline);

/* disk_release writes the queued objects and unlocks the directory, so that another process can use
 * it. disk_reacquire takes the directory back and writes it afresh. */
void disk_release(struct disk_cache *disk);
void disk_reacquire(struct disk_cache *disk);

/* For any thread that holds the lock of the object's shard. */
void disk_queue_write(struct disk_cache *disk, struct object *object);
void disk_queue_removal(struct disk_cache *disk, struct object *object);
void disk_invalidate(struct disk_cache *disk, uint64_t hash);
bool disk_is_invalidated(struct disk_cache *disk, uint64_t hash);

/* Removes the files that are queued for removal, and syncs the directory. Returns an errno, or 0.
 * Only the maintenance thread may call it. */
int disk_sync(struct disk_cache *disk);

/* Defined in disk_load.c, for use by disk.c. */
struct file_name {
    char string[24];
};

struct file_name disk_file_name(uint64_t number);
void disk_remove_file(struct disk_cache *disk, uint64_t number);
void disk_load(struct disk_cache *disk, const struct source_migration *migrations, size_t count);
void disk_clear(struct disk_cache *disk);
