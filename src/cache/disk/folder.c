/* Opens, locks, loads and switches a cache's folder, and hands it to a new process. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/events.h"
#include "cache/disk/internal.h"
#include "cache/disk/open_objects.h"

#define WRITES_PER_TURN 64
#define FLUSH_TIMEOUT (10 * SECOND)
#define LOCK_INTERVAL SECOND

/* How long a start or a reload waits for a folder to load. Lookups can wait for a tier themselves.
 */
#define COPY_LOAD_TIMEOUT (3 * SECOND)
#define TIER_LOAD_TIMEOUT (SECOND / 10)

/* The filter of keys that are invalidated during a load is good for 10,000 of them. */
#define INVALIDATED_WORDS 2048

static void on_wakeup(struct wakeup *wakeup)
{
    struct disk_cache *disk = CONTAINER_OF(wakeup, struct disk_cache, wakeup);
    if (disk->fd < 0)
        return;
    for (int i = 0; i < WRITES_PER_TURN && disk_write_next(disk); i++)
        continue;
    if (disk_has_tier(disk)) {
        tier_make_room(disk, 0);
        cache_make_space(cache_of(disk), 0);
        disk_wake_waiters(disk);
    }
    if (disk->unwritten_count > 0)
        wakeup_send(wakeup);
}

/* Detaches every object in memory from its file. With `is_wanted`, queues each to be written
 * again. */
static void reset_files(struct disk_cache *disk, bool is_wanted)
{
    struct cache *cache = cache_of(disk);
    pthread_mutex_lock(&disk->lock);
    disk->is_enabled = is_wanted;
    pthread_mutex_unlock(&disk->lock);
    for (struct cache_shard *shard = cache->shards; shard < cache->shards + CACHE_SHARDS; shard++) {
        pthread_mutex_lock(&shard->lock);
        for (struct object *next = shard->index.first[0], *object; (object = next);) {
            next = object->next[0];
            disk_rewrite(disk, object);
            if (!is_wanted && object_belongs_on_disk(object))
                shard_drop(cache, object);
        }
        pthread_mutex_unlock(&shard->lock);
    }
}

static void set_clock(struct disk_cache *disk, struct disk_clock clock)
{
    pthread_mutex_lock(&disk->lock);
    disk->clock = clock;
    pthread_mutex_unlock(&disk->lock);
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

/* Deletes every file of the cache that an open tier does not know. */
static void delete_files(struct disk_cache *disk)
{
    numbered_files_clear(disk);
    tier_delete_unknown_files(disk);
}

/* Stops using the folder. */
static void detach(struct disk_cache *disk)
{
    reset_files(disk, false);
    tier_close(disk);
    disk_wake_waiters(disk);
}

static void report_unusable(struct disk_cache *disk, int error)
{
    log_event(LOG_ERROR, ABOUT(EVENT_CACHE, cache_of(disk)->record.name),
              "cache %s: keeping objects in memory alone, since %s cannot be used: %s",
              cache_of(disk)->record.name, disk->path,
              error == EWOULDBLOCK
                  ? "another daemon has it; unless that is stopping, give each its own"
                  : strerror(error));
    cache_count(cache_of(disk), CACHE_DISK_FAILURES, 1);
}

/* Returns whether invalidations are being noted, which needs memory. */
static bool note_invalidations(struct disk_cache *disk, bool is_wanted)
{
    pthread_mutex_lock(&disk->lock);
    if (!is_wanted)
        bloom_free(&disk->invalidated);
    else if (!disk_notes_invalidations(disk))
        bloom_resize(&disk->invalidated, INVALIDATED_WORDS);
    bool is_noting = disk_notes_invalidations(disk);
    pthread_mutex_unlock(&disk->lock);
    return is_noting;
}

static bool begin_load(struct disk_cache *disk)
{
    if (!note_invalidations(disk, true))
        return false;
    pthread_mutex_lock(&disk->lock);
    disk->is_loading = true;
    disk->is_importing = disk->wants_tier;
    pthread_mutex_unlock(&disk->lock);
    return !disk->wants_tier || tier_open(disk);
}

static void set_importing(struct disk_cache *disk, bool is_importing)
{
    pthread_mutex_lock(&disk->lock);
    disk->is_importing = is_importing;
    pthread_mutex_unlock(&disk->lock);
    disk_wake_waiters(disk);
}

static void end_load(struct disk_cache *disk)
{
    note_invalidations(disk, false);
    disk->is_loading = false;
    set_importing(disk, false);
}

/* Begins to use a folder that is open and locked, with the files that it has. */
static void load(struct disk_cache *disk)
{
    struct cache *cache = cache_of(disk);
    set_clock(disk, disk_clock_load(disk->fd));
    if (!begin_load(disk)) {
        report_unusable(disk, disk->error = errno);
        end_load(disk);
        close(disk->fd);
        disk->fd = -1;
        return;
    }
    reset_files(disk, true);
    if (disk_has_tier(disk)) {
        set_importing(disk, numbered_files_exist(disk));
        tier_load(disk);
    } else {
        tier_delete_unknown_files(disk);
    }
    numbered_files_load(disk);
    end_load(disk);

    set_clock(disk, (struct disk_clock){disk->clock.offset,
                                        disk->clock.has_lost_time && disk->is_stopping});
    save_clock(disk);
    wakeup_send(&disk->wakeup);
    log_info("cache %s: holding %zu objects after reading %s", cache->record.name,
             disk_has_tier(disk) ? disk->tier.index.count : cache_object_count(cache), disk->path);
}

/* Begins to use a folder whose files may have missed purges. */
static void start_empty(struct disk_cache *disk)
{
    detach(disk);
    delete_files(disk);
    disk_clock_remove(disk->fd);
    load(disk);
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
    if (error == EWOULDBLOCK)
        timer_start(&disk->lock_timer, LOCK_INTERVAL);
    return error;
}

static bool open_and_lock(struct disk_cache *disk)
{
    int error = lock(disk);
    if (error != 0)
        report_unusable(disk, error);
    return error == 0;
}

static void load_or_empty(struct disk_cache *disk, bool has_missed_purge)
{
    if (!has_missed_purge) {
        load(disk);
        return;
    }
    log_event(LOG_WARNING, ABOUT(EVENT_CACHE, cache_of(disk)->record.name),
              "cache %s: emptying %s, which may have missed a purge", cache_of(disk)->record.name,
              disk->path);
    start_empty(disk);
}

/* The lock may have been held by an older daemon that was still draining, or by a cache that was
 * emptying the folder. The files are kept unless they have missed a purge meanwhile. */
static void retry_lock(struct timer *timer)
{
    struct disk_cache *disk = CONTAINER_OF(timer, struct disk_cache, lock_timer);
    if (disk->fd >= 0 || !disk->path || disk->is_released || lock(disk) != 0)
        return;
    load_or_empty(disk, !disk_notes_invalidations(disk));
    log_info("cache %s: using %s from now on", cache_of(disk)->record.name, disk->path);
}

int disk_sync(struct disk_cache *disk)
{
    if (disk->fd < 0)
        note_invalidations(disk, false); /* a purge cannot be noted */
    retry_lock(&disk->lock_timer);
    if (disk->fd < 0)
        return disk->is_released ? EBUSY : disk->lacks_folder ? ENOMEM : disk->error;
    disk_remove_queued(disk);
    tier_remove_orphans_now(disk);
    int error = tier_sync(disk);
    if (error != 0)
        return error;
    if (disk->has_removed && fsync(disk->fd) != 0)
        return errno;
    disk->has_removed = false;
    return disk->error;
}

struct path_change {
    struct loop_message message;
    struct disk_cache *disk;
    char *path;
    bool wants_tier;
    size_t migration_count;
    struct source_migration migrations[];
};

static bool is_open_folder(const struct disk_cache *disk, const char *path)
{
    struct file_version open;
    struct file_version named;
    return disk->fd >= 0 && path && file_version_of(disk->fd, "", 0, &open) &&
           file_version_of(AT_FDCWD, path, 0, &named) && open.device == named.device &&
           open.inode == named.inode;
}

/* The new path may lead to the folder whose lock the cache has been waiting for. */
static void switch_folder(struct disk_cache *disk, struct path_change *change)
{
    bool has_missed_purge = disk->error == EWOULDBLOCK && !disk_notes_invalidations(disk);
    detach(disk);
    if (disk->fd >= 0) {
        delete_files(disk);
        disk_clock_remove(disk->fd);
        close(disk->fd);
    }
    free(disk->path);
    disk->path = change->path;
    disk->wants_tier = change->wants_tier;
    disk->fd = -1;
    disk->error = 0;
    free(disk->last_change);
    disk->last_change = change;
    disk->migrations.items = change->migrations;
    disk->migrations.count = change->migration_count;
    if (disk->path && open_and_lock(disk))
        load_or_empty(disk, has_missed_purge);
    else
        note_invalidations(disk, disk->error == EWOULDBLOCK && !has_missed_purge);
}

/* A folder that has been renamed, or is only spelt in another way, keeps its files. */
static void change_path(struct loop_message *message)
{
    struct path_change *change = (struct path_change *)message;
    struct disk_cache *disk = change->disk;
    if (change->wants_tier == disk->wants_tier && is_open_folder(disk, change->path)) {
        free(disk->path);
        disk->path = change->path;
        free(change);
    } else {
        switch_folder(disk, change);
    }
    disk->pending_changes--;
}

void disk_set_size(struct disk_cache *disk, uint64_t size)
{
    disk->tier.size = size;
    if (size > 0 && disk_has_tier(disk))
        wakeup_send(&disk->wakeup);
}

bool disk_would_change(const struct disk_cache *disk, const char *path, uint64_t size)
{
    return strcmp(path ? path : "", disk->configured_path ? disk->configured_path : "") != 0 ||
           (size > 0) != disk->is_configured_as_tier;
}

void disk_set_path(struct disk_cache *disk, const char *path, struct slice migrations)
{
    if (!disk_would_change(disk, path, disk->tier.size))
        return;
    struct path_change *change = malloc(sizeof *change + migrations.length);
    char *copies[] = {path ? strdup(path) : NULL, path ? strdup(path) : NULL};
    if (!change || (path && (!copies[0] || !copies[1]))) {
        disk->lacks_folder = true;
        log_error("cache %s: no memory to change its folder; reload again",
                  cache_of(disk)->record.name);
        free(change);
        free(copies[0]);
        free(copies[1]);
        return;
    }
    disk->lacks_folder = false;
    /* Workers may serve before the maintenance thread has opened the cache's first folder. */
    if (!disk->configured_path && path && disk->pending_changes == 0)
        note_invalidations(disk, true);
    free(disk->configured_path);
    disk->configured_path = copies[0];
    disk->is_configured_as_tier = disk->tier.size > 0;
    *change = (struct path_change){{.deliver = change_path},
                                   disk,
                                   copies[1],
                                   disk->is_configured_as_tier,
                                   migrations.length / sizeof *change->migrations};
    if (migrations.length > 0)
        memcpy(change->migrations, migrations.data, migrations.length);
    disk->pending_changes++;
    loop_post(&cache_of(disk)->maintenance, &change->message);
}

void disk_await_load(struct disk_cache *disk, nanos began_at)
{
    nanos deadline =
        began_at + (disk->is_configured_as_tier ? TIER_LOAD_TIMEOUT : COPY_LOAD_TIMEOUT);
    while (disk->pending_changes > 0 && clock_now() < deadline)
        poll(NULL, 0, 1);
}

static void release_directory(void *argument)
{
    struct disk_cache *disk = argument;
    nanos deadline = clock_now() + FLUSH_TIMEOUT;
    if (disk->fd >= 0) {
        while (disk_write_next(disk) && clock_now() < deadline)
            continue;
        disk_sync(disk);
        save_clock(disk);
        close(disk->fd);
    }
    disk->fd = -1;
    disk->is_released = true;
    disk_wake_waiters(disk);
    open_objects_forget_all(); /* the new process could not free the space of open files */
}

void disk_release(struct disk_cache *disk)
{
    disk->is_stopping = true;
    loop_call(&cache_of(disk)->maintenance, release_directory, disk);
}

/* The other process may have written and removed files. A copy of memory is simply written afresh.
 * A tier keeps the files that it knows, and notices a missing one when it is asked for. */
static void reacquire_directory(void *argument)
{
    struct disk_cache *disk = argument;
    disk->is_released = false;
    disk->is_stopping = false;
    disk->error = 0;
    if (!disk->path || !open_and_lock(disk)) {
        detach(disk);
    } else if (!disk_has_tier(disk) || disk->clock.has_lost_time) {
        start_empty(disk);
    } else {
        delete_files(disk);
        tier_mark_folder(disk);
        save_clock(disk);
        wakeup_send(&disk->wakeup);
    }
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
    list_init(&disk->waiters);
    list_init(&disk->tier.queue);
    for (size_t i = 0; i < LENGTH_OF(disk->tier.reads); i++)
        list_init(&disk->tier.reads[i]);
    tier_init_orphans(disk);
    timer_init(&disk->lock_timer, &cache_of(disk)->maintenance, retry_lock);
    wakeup_init(&disk->wakeup, &cache_of(disk)->maintenance, on_wakeup);
}

void disk_finish(struct disk_cache *disk)
{
    if (disk->fd >= 0)
        close(disk->fd);
    tier_close(disk);
    free(disk->path);
    free(disk->configured_path);
    free(disk->last_change);
    bloom_free(&disk->invalidated);
    text_free(&disk->to_remove);
}
