/* Writes and removes object files in the background, and opens, locks and switches directories. */
#include "cache/disk/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cache/cache.h"
#include "cache/disk/object_file.h"

#define WRITES_PER_TURN 64
#define FLUSH_TIMEOUT (10 * SECOND)

/* If the list of files to remove ran out of memory, every file is removed. */
static void remove_queued(struct disk_cache *disk)
{
    pthread_mutex_lock(&disk->lock);
    struct text to_remove = disk->to_remove;
    disk->to_remove = (struct text){0};
    pthread_mutex_unlock(&disk->lock);
    for (size_t i = 0; i < to_remove.length / sizeof(uint64_t); i++)
        disk_remove_file(disk, ((const uint64_t *)to_remove.data)[i]);
    if (to_remove.failed)
        disk_clear(disk);
    text_free(&to_remove);
}

/* The file is written in place, with no temporary name, since the checksum detects truncation. */
static void write_file(struct disk_cache *disk, const struct object *object, uint64_t number)
{
    struct text header = {0};
    char trailer[OBJECT_FILE_CHECKSUM_SIZE];
    object_file_write(object, clock_boot(), disk->clock.offset, &header, trailer);
    errno = ENOMEM;
    int fd = header.failed ? -1
                           : openat(disk->fd, disk_file_name(number).string,
                                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !file_write_to(fd, text_slice(&header)) ||
        !file_write_to(fd, body_slice(object->body)) ||
        !file_write_to(fd, (struct slice){trailer, sizeof trailer})) {
        log_error("cache %s: cannot write to %s: %s; objects stay in memory alone",
                  cache_of(disk)->record.name, disk->path, strerror(errno));
        cache_count(cache_of(disk), CACHE_DISK_FAILURES, 1);
        disk_remove_file(disk, number);
    }
    if (fd >= 0)
        close(fd);
    text_free(&header);
}

/* Writes the next queued object, or returns false if there is none. If the object is dropped during
 * the write, its file is queued for removal and the next call removes it. */
static bool write_one(struct disk_cache *disk)
{
    remove_queued(disk);
    pthread_mutex_lock(&disk->lock);
    struct object *object = NULL;
    if (!list_is_empty(&disk->unwritten)) {
        object = object_retain(CONTAINER_OF(disk->unwritten.next, struct object, unwritten_link));
        list_remove(&object->unwritten_link);
        object->file_number = ++disk->last_number;
    }
    pthread_mutex_unlock(&disk->lock);
    if (object)
        write_file(disk, object, disk->last_number);
    object_release(object);
    return object != NULL;
}

static void on_wakeup(struct wakeup *wakeup)
{
    struct disk_cache *disk = CONTAINER_OF(wakeup, struct disk_cache, wakeup);
    for (int i = 0; i < WRITES_PER_TURN; i++) {
        if (disk->fd < 0 || !write_one(disk))
            return;
    }
    wakeup_send(wakeup);
}

/* Detaches every object in memory from its file. With `is_wanted`, queues each to be written
 * again. */
static void reset_files(struct disk_cache *disk, bool is_wanted)
{
    struct cache *cache = cache_of(disk);
    pthread_mutex_lock(&disk->lock);
    disk->is_enabled = disk->is_loading = is_wanted;
    memset(disk->invalidated, 0, sizeof disk->invalidated);
    pthread_mutex_unlock(&disk->lock);
    for (struct cache_shard *shard = cache->shards; shard < cache->shards + CACHE_SHARDS; shard++) {
        pthread_mutex_lock(&shard->lock);
        for (struct object *object = shard->index.first[0]; object; object = object->next[0]) {
            disk_queue_removal(disk, object);
            disk_queue_write(disk, object);
        }
        pthread_mutex_unlock(&shard->lock);
    }
}

/* A clock with has_lost_time is not saved, since files dated by the old clock may remain. */
static void save_clock(struct disk_cache *disk)
{
    int error = disk->clock.has_lost_time ? 0 : disk_clock_save(&disk->clock, disk->fd);
    if (error != 0)
        log_error("cache %s: cannot write %s/evenkeel.clock: %s; the next start will age its "
                  "objects by the wall clock",
                  cache_of(disk)->record.name, disk->path, strerror(error));
}

static void start_empty(struct disk_cache *disk)
{
    disk_clear(disk);
    disk->clock = disk_clock_resume(slice_of(""), clock_reading_now());
    save_clock(disk);
}

/* Opens and locks the directory. Returns an errno, or 0. A directory that exists but cannot be
 * locked may hold purged objects, so the error is kept for purges to report. */
static int lock(struct disk_cache *disk)
{
    (void)mkdir(disk->path, 0700); /* the open below reports any failure */
    disk->fd = open(disk->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = disk->fd >= 0 && flock(disk->fd, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    disk->error = error == ENOENT || error == ENOTDIR ? 0 : error;
    if (error != 0 && disk->fd >= 0) {
        close(disk->fd);
        disk->fd = -1;
    }
    return error;
}

static bool open_and_lock(struct disk_cache *disk)
{
    int error = lock(disk);
    if (error == 0)
        return true;
    log_event(LOG_ERROR, "cache %s: keeping objects in memory alone, since %s cannot be used: %s",
              cache_of(disk)->record.name, disk->path,
              error == EWOULDBLOCK ? "another daemon has it; give each its own" : strerror(error));
    cache_count(cache_of(disk), CACHE_DISK_FAILURES, 1);
    return false;
}

/* An older daemon that was still draining may have held the lock at startup. Its files were never
 * loaded and have missed purges, so they are deleted. */
static void retry_lock(struct disk_cache *disk)
{
    if (lock(disk) != 0)
        return;
    start_empty(disk);
    reset_files(disk, true);
    log_info("cache %s: using %s from now on", cache_of(disk)->record.name, disk->path);
}

int disk_sync(struct disk_cache *disk)
{
    if (disk->fd < 0 && disk->path && !disk->is_released)
        retry_lock(disk);
    if (disk->fd < 0)
        return disk->is_released ? EBUSY : disk->error;
    remove_queued(disk);
    if (disk->has_removed && fsync(disk->fd) != 0)
        return errno;
    disk->has_removed = false;
    return disk->error;
}

struct path_change {
    struct loop_message message;
    struct disk_cache *disk;
    char *path;
    size_t migration_count;
    struct source_migration migrations[];
};

static void change_path(struct loop_message *message)
{
    struct path_change *change = (struct path_change *)message;
    struct disk_cache *disk = change->disk;
    if (disk->fd >= 0) {
        reset_files(disk, false);
        disk_clear(disk);
        disk_clock_remove(disk->fd);
        close(disk->fd);
    }
    free(disk->path);
    disk->path = change->path;
    disk->fd = -1;
    disk->error = 0;
    if (disk->path && open_and_lock(disk)) {
        reset_files(disk, true);
        disk->clock = disk_clock_load(disk->fd);
        disk_load(disk, change->migrations, change->migration_count);
        disk->clock.has_lost_time &= disk->is_stopping;
        save_clock(disk);
    }
    free(change);
    disk->pending_changes--;
}

void disk_set_path(struct disk_cache *disk, const char *path, struct slice migrations)
{
    if (strcmp(path ? path : "", disk->configured_path ? disk->configured_path : "") == 0)
        return;
    struct path_change *change = malloc(sizeof *change + migrations.length);
    char *copies[] = {path ? strdup(path) : NULL, path ? strdup(path) : NULL};
    if (!change || (path && (!copies[0] || !copies[1]))) {
        log_error("cache %s: no memory to change its folder; reload again",
                  cache_of(disk)->record.name);
        free(change);
        free(copies[0]);
        free(copies[1]);
        return;
    }
    free(disk->configured_path);
    disk->configured_path = copies[0];
    *change = (struct path_change){
        {.deliver = change_path}, disk, copies[1], migrations.length / sizeof *change->migrations};
    if (migrations.length > 0)
        memcpy(change->migrations, migrations.data, migrations.length);
    disk->pending_changes++;
    loop_post(&cache_of(disk)->maintenance, &change->message);
}

void disk_await_load(struct disk_cache *disk, nanos deadline)
{
    while (disk->pending_changes > 0 && clock_now() < deadline)
        poll(NULL, 0, 1);
}

static void release_directory(void *argument)
{
    struct disk_cache *disk = argument;
    nanos deadline = clock_now() + FLUSH_TIMEOUT;
    disk->is_released = true;
    if (disk->fd < 0)
        return;
    while (write_one(disk) && clock_now() < deadline)
        continue;
    disk_sync(disk);
    save_clock(disk);
    close(disk->fd);
    disk->fd = -1;
}

void disk_release(struct disk_cache *disk)
{
    disk->is_stopping = true;
    loop_call(&cache_of(disk)->maintenance, release_directory, disk);
}

/* The other process may have written and removed files, so none of them is trusted. */
static void reacquire_directory(void *argument)
{
    struct disk_cache *disk = argument;
    disk->is_released = false;
    disk->is_stopping = false;
    disk->error = 0;
    bool is_open = disk->path && open_and_lock(disk);
    if (is_open)
        start_empty(disk);
    reset_files(disk, is_open);
}

void disk_reacquire(struct disk_cache *disk)
{
    loop_call(&cache_of(disk)->maintenance, reacquire_directory, disk);
}

void disk_init(struct disk_cache *disk)
{
    disk->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    disk->fd = -1;
    list_init(&disk->unwritten);
    wakeup_init(&disk->wakeup, &cache_of(disk)->maintenance, on_wakeup);
}

void disk_finish(struct disk_cache *disk)
{
    if (disk->fd > 0)
        close(disk->fd);
    free(disk->path);
    free(disk->configured_path);
    text_free(&disk->to_remove);
}
