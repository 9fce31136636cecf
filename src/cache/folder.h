/* A cache's copy on disk: a file for each object, written behind by the keeper, and read back when
 * the folder is opened. A file has a number that is never used again, and is removed before the one
 * that replaces it is written, so a crash can lose objects but bring none back. */
#pragma once

#include "cache/folder_clock.h"
#include "cache/object.h"
#include "io/wakeup.h"

#define DISTRUSTED_BITS 4096

/* One route's source as files of version 1 have it, and as it is now. */
struct source_migration {
    uint64_t from;
    uint64_t to;
    bool is_safe; /* nothing that `from` left out can have shaped the route's objects */
};

struct folder {
    pthread_mutex_t lock; /* taken after a shard's, never before */
    bool is_wanted;       /* objects are to be noted */
    bool is_loading;
    struct list unwritten;
    struct text doomed;                        /* the numbers of files to remove */
    uint64_t distrusted[DISTRUSTED_BITS / 64]; /* keys that were invalidated during the load */
    struct wakeup wakeup;

    /* The keeper's. */
    char *path;
    int fd; /* -1 unless it is open and locked */
    bool is_lent;
    bool has_removed;
    int error; /* of a removal: the folder may hold what it should not */
    uint64_t last_number;
    struct folder_clock clock;
    ARRAY_OF(const struct source_migration) migrations; /* during the load */

    /* The control thread's. */
    char *chosen;
    atomic_uint choices_pending;
    atomic_bool is_hurried;
};

/* For the control thread. */
void folder_init(struct folder *folder);
void folder_finish(struct folder *folder);

/* A folder that is left is emptied, since purges would no longer reach it. NULL chooses none.
 * `migrations` holds the struct source_migration of the cache's routes, and is copied. */
void folder_choose(struct folder *folder, const char *path, struct slice migrations);

/* Returns once the load is over, or at the deadline; it goes on in either case. */
void folder_await_load(struct folder *folder, nanos deadline);

/* Writes what is waiting and then leaves the folder alone, for another process to take. */
void folder_let_go(struct folder *folder);
void folder_take_back(struct folder *folder);

/* For any thread that holds the lock of the object's shard. */
void folder_note(struct folder *folder, struct object *object);
void folder_forget(struct folder *folder, struct object *object);
void folder_distrust(struct folder *folder, uint64_t hash);

/* For the keeper: removes every file that is to go, for good. Returns an error number, or 0. */
int folder_settle(struct folder *folder);

/* folder_load.c, for folder.c. */
struct file_name {
    char string[24];
};

struct file_name folder_file_name(uint64_t number);
void folder_remove(struct folder *folder, uint64_t number);
void folder_load(struct folder *folder, const struct source_migration *migrations, size_t count);
void folder_empty(struct folder *folder);
