/* A cache's copy on disk: a file for each object, written behind by the keeper, and read back when
 * the folder is opened. A file has a number that is never used again, and is removed before the one
 * that replaces it is written, so a crash can lose objects but bring none back. */
#pragma once

#include "cache/disk_clock.h"
#include "cache/object.h"
#include "io/wakeup.h"

#define INVALIDATED_BITS 4096

/* One route's source as files of version 1 have it, and as it is now. */
struct source_migration {
    uint64_t from;
    uint64_t to;
    bool is_safe; /* nothing that `from` left out can have shaped the route's objects */
};

struct disk_cache {
    pthread_mutex_t lock; /* taken after a shard's, never before */
    bool is_enabled;      /* objects are to be noted */
    bool is_loading;
    struct list unwritten;
    struct text to_remove;                       /* the numbers of files to remove */
    uint64_t invalidated[INVALIDATED_BITS / 64]; /* keys that were invalidated during the load */
    struct wakeup wakeup;

    /* The keeper's. */
    char *path;
    int fd; /* -1 unless it is open and locked */
    bool is_released;
    bool has_removed;
    int error; /* of a removal: the folder may hold what it should not */
    uint64_t last_number;
    struct disk_clock clock;
    ARRAY_OF(const struct source_migration) migrations; /* during the load */

    /* The control thread's. */
    char *configured_path;
    atomic_uint pending_changes;
    atomic_bool is_stopping;
};

/* For the control thread. */
void disk_init(struct disk_cache *disk);
void disk_finish(struct disk_cache *disk);

/* A folder that is left is emptied, since purges would no longer reach it. NULL chooses none.
 * `migrations` holds the struct source_migration of the cache's routes, and is copied. */
void disk_set_path(struct disk_cache *disk, const char *path, struct slice migrations);

/* Returns once the load is over, or at the deadline; it goes on in either case. */
void disk_await_load(struct disk_cache *disk, nanos deadline);

/* Writes what is waiting and then leaves the folder alone, for another process to take. */
void disk_release(struct disk_cache *disk);
void disk_reacquire(struct disk_cache *disk);

/* For any thread that holds the lock of the object's shard. */
void disk_queue_write(struct disk_cache *disk, struct object *object);
void disk_queue_removal(struct disk_cache *disk, struct object *object);
void disk_invalidate(struct disk_cache *disk, uint64_t hash);

/* For the keeper: removes every file that is to go, for good. Returns an error number, or 0. */
int disk_sync(struct disk_cache *disk);

/* folder_load.c, for folder.c. */
struct file_name {
    char string[24];
};

struct file_name disk_file_name(uint64_t number);
void disk_remove_file(struct disk_cache *disk, uint64_t number);
void disk_load(struct disk_cache *disk, const struct source_migration *migrations, size_t count);
void disk_clear(struct disk_cache *disk);
