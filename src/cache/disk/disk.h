/* A cache's folder, with one file for each object. The maintenance thread writes and removes the
 * files in the background. A file is removed before its replacement is written, so a crash can lose
 * objects, but cannot bring back an old one.
 *
 * Without disk_size the folder is a copy of memory: a file lasts as long as its object is in
 * memory, and a start loads every file. With disk_size the folder is a second tier, which keeps
 * what memory evicts; see tier.h. */
#pragma once

#include "cache/bloom.h"
#include "cache/disk/clock.h"
#include "cache/disk/tier.h"
#include "io/wakeup.h"

/* Maps a route's source hash in version 1 files to its current source hash. */
struct source_migration {
    uint64_t from;
    uint64_t to;
    bool is_safe; /* no setting that `from` omitted can have affected the route's objects */
};

struct disk_cache {
    pthread_mutex_t lock; /* lock order: a shard's lock first, then this one */
    bool is_enabled;      /* writes and removals are being queued */
    atomic_bool is_loading;
    bool is_importing;     /* the load is moving numbered files into the tier */
    struct list unwritten; /* the first may be in the middle of its write */
    _Atomic size_t unwritten_count;
    _Atomic size_t unwritten_bytes;
    struct text to_remove;    /* the numbers of files to remove, if there is no tier */
    struct bloom invalidated; /* see disk_notes_invalidations */
    struct list waiters;      /* lookups that wait for the load, or for writes to catch up */
    bool is_slow;             /* such a wait has timed out, so no lookup waits for now */
    struct disk_clock clock;
    struct disk_tier tier;
    struct wakeup wakeup;
    atomic_bool is_released;

    /* Used only by the maintenance thread. */
    char *path;
    int fd; /* of the directory; -1 unless it is open and locked */
    bool wants_tier;
    bool has_removed;
    int error; /* an errno if the directory may still hold removed objects, or 0 */
    uint64_t last_number;
    struct timer lock_timer; /* runs while another cache or daemon has the directory */
    ARRAY_OF(const struct source_migration) migrations;
    struct path_change *last_change; /* holds the migrations */

    /* Set by the control thread. */
    char *configured_path;
    bool is_configured_as_tier;
    atomic_uint pending_changes;
    atomic_bool lacks_folder; /* memory ran out for the change to the configured folder */
    atomic_bool is_stopping;
};

/* For the control thread. */
void disk_init(struct disk_cache *disk);
void disk_finish(struct disk_cache *disk);

/* Sets disk_size. A change between 0 and any other size needs disk_set_path too. */
void disk_set_size(struct disk_cache *disk, uint64_t size);

/* Whether disk_set_path with these settings would change anything. */
bool disk_would_change(const struct disk_cache *disk, const char *path, uint64_t size);

/* Switches to the directory `path`, or to none if `path` is NULL. The old directory is emptied,
 * since purges would no longer reach it. `migrations` holds a struct source_migration for each of
 * the cache's routes, and is copied. */
void disk_set_path(struct disk_cache *disk, const char *path, struct slice migrations);

/* Waits for the directory to be loaded, but only for a short time from `began_at`. Loading
 * continues after that. */
void disk_await_load(struct disk_cache *disk, nanos began_at);

/* disk_release writes the queued objects and unlocks the directory, so that another process can use
 * it. disk_reacquire takes the directory back, and removes what that process has put there. */
void disk_release(struct disk_cache *disk);
void disk_reacquire(struct disk_cache *disk);

/* For any thread. */

static inline bool disk_has_tier(const struct disk_cache *disk)
{
    return LOAD_RELAXED(disk->tier.is_open);
}

/* The bytes in memory that cannot be evicted until they have been written to the tier. */
static inline size_t disk_backlog(const struct disk_cache *disk)
{
    return disk_has_tier(disk) && !disk->is_released ? disk->unwritten_bytes : 0;
}

/* For any thread that holds the lock of the object's shard. None of these does any I/O. */

void disk_queue_write(struct disk_cache *disk, struct object *object);
void disk_queue_removal(struct disk_cache *disk, struct object *object);
void disk_rewrite(struct disk_cache *disk, struct object *object);
void disk_note_eviction(struct disk_cache *disk, struct object *object);

/* Removes every file of the key. */
void disk_invalidate(struct disk_cache *disk, struct slice key);

/* Whether the object is part of disk_backlog. */
bool disk_awaits(struct disk_cache *disk, const struct object *object);

/* These ask the tier's index. disk_has_file_of also finds the file of a sliced object's renewal.
 * disk_confirm is for an object that has just been read, which it marks stale if a refresh has
 * marked the file. */
bool disk_has_key(struct disk_cache *disk, struct slice key);
bool disk_has_file_of(struct disk_cache *disk, const struct object *object);
bool disk_confirm(struct disk_cache *disk, struct object *object);

void disk_count_use(struct disk_cache *disk, struct object *object);

/* Hits in memory must keep an object's file from eviction too. Telling the tier once in each of its
 * epochs is enough for that. */
static inline void disk_note_hit(struct disk_cache *disk, struct object *object)
{
    if (object->disk_epoch != LOAD_RELAXED(disk->tier.epoch))
        disk_count_use(disk, object);
}

/* Removes the files that are queued for removal, and syncs the directory. Returns an errno, or 0.
 * Only the maintenance thread may call it. */
int disk_sync(struct disk_cache *disk);
