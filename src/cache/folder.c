/* Writing behind, and changing folders. */
#include "cache/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cache/cache.h"
#include "cache/image.h"

#define WRITES_PER_TURN 64
#define LONGEST_LAST_WRITING (10 * SECOND)

void folder_note(struct folder *folder, struct object *object)
{
    pthread_mutex_lock(&folder->lock);
    if (folder->is_wanted && object->file_number == 0 && !list_is_linked(&object->unwritten_link)) {
        list_append(&folder->unwritten, &object->unwritten_link);
        wakeup_send(&folder->wakeup);
    }
    pthread_mutex_unlock(&folder->lock);
}

void folder_forget(struct folder *folder, struct object *object)
{
    pthread_mutex_lock(&folder->lock);
    list_remove(&object->unwritten_link);
    if (folder->is_wanted && object->file_number != 0) {
        text_add(&folder->doomed,
                 (struct slice){(const char *)&object->file_number, sizeof object->file_number});
        wakeup_send(&folder->wakeup);
    }
    object->file_number = 0;
    pthread_mutex_unlock(&folder->lock);
}

void folder_distrust(struct folder *folder, uint64_t hash)
{
    pthread_mutex_lock(&folder->lock);
    if (folder->is_loading)
        folder->distrusted[hash % DISTRUSTED_BITS / 64] |= 1ULL << hash % 64;
    pthread_mutex_unlock(&folder->lock);
}

/* Without memory to say which files are to go, all do. */
static void remove_doomed(struct folder *folder)
{
    pthread_mutex_lock(&folder->lock);
    struct text doomed = folder->doomed;
    folder->doomed = (struct text){0};
    pthread_mutex_unlock(&folder->lock);
    for (size_t i = 0; i < doomed.length / sizeof(uint64_t); i++)
        folder_remove(folder, ((const uint64_t *)doomed.data)[i]);
    if (doomed.failed)
        folder_empty(folder);
    text_free(&doomed);
}

/* The checksum tells a file that was cut short, so it needs no draft to be renamed. */
static void write_file(struct folder *folder, const struct object *object, uint64_t number)
{
    struct text front = {0};
    char back[IMAGE_CHECKSUM_SIZE];
    image_write(object, clock_boot(), folder->clock.lead, &front, back);
    errno = ENOMEM;
    int fd = front.failed ? -1
                          : openat(folder->fd, folder_file_name(number).string,
                                   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !file_write_to(fd, text_slice(&front)) ||
        !file_write_to(fd, body_slice(object->body)) ||
        !file_write_to(fd, (struct slice){back, sizeof back})) {
        log_error("cache %s: cannot write to %s: %s; objects stay in memory alone",
                  cache_of(folder)->record.name, folder->path, strerror(errno));
        cache_count(cache_of(folder), CACHE_DISK_FAILURES, 1);
        folder_remove(folder, number);
    }
    if (fd >= 0)
        close(fd);
    text_free(&front);
}

/* If the object goes meanwhile, its number is doomed, and this thread sees to that next. */
static bool write_one(struct folder *folder)
{
    remove_doomed(folder);
    pthread_mutex_lock(&folder->lock);
    struct object *object = NULL;
    if (!list_is_empty(&folder->unwritten)) {
        object = object_hold(CONTAINER_OF(folder->unwritten.next, struct object, unwritten_link));
        list_remove(&object->unwritten_link);
        object->file_number = ++folder->last_number;
    }
    pthread_mutex_unlock(&folder->lock);
    if (object)
        write_file(folder, object, folder->last_number);
    object_release(object);
    return object != NULL;
}

static void on_wakeup(struct wakeup *wakeup)
{
    struct folder *folder = CONTAINER_OF(wakeup, struct folder, wakeup);
    for (int i = 0; i < WRITES_PER_TURN; i++) {
        if (folder->fd < 0 || !write_one(folder))
            return;
    }
    wakeup_send(wakeup);
}

/* Every object that is in memory then has no file, and is to get one if `is_wanted`. */
static void start_over(struct folder *folder, bool is_wanted)
{
    struct cache *cache = cache_of(folder);
    pthread_mutex_lock(&folder->lock);
    folder->is_wanted = folder->is_loading = is_wanted;
    memset(folder->distrusted, 0, sizeof folder->distrusted);
    pthread_mutex_unlock(&folder->lock);
    for (struct cache_shard *shard = cache->shards; shard < cache->shards + CACHE_SHARDS; shard++) {
        pthread_mutex_lock(&shard->lock);
        for (struct object *object = shard->index.first[0]; object; object = object->later[0]) {
            folder_forget(folder, object);
            folder_note(folder, object);
        }
        pthread_mutex_unlock(&shard->lock);
    }
}

/* A clock that has lost time is saved only once no file with an older date is left. */
static void save_clock(struct folder *folder)
{
    int error = folder->clock.has_lost_time ? 0 : folder_clock_save(&folder->clock, folder->fd);
    if (error != 0)
        log_error("cache %s: cannot write %s/evenkeel.clock: %s; the next start will age its "
                  "objects by the wall clock",
                  cache_of(folder)->record.name, folder->path, strerror(error));
}

static void start_empty(struct folder *folder)
{
    folder_empty(folder);
    folder->clock = folder_clock_resume(slice_of(""), clock_reading_now());
    save_clock(folder);
}

/* Returns an error number, or 0. A folder that is there but not ours may hold what we purge. */
static int lock(struct folder *folder)
{
    (void)mkdir(folder->path, 0700); /* opening it judges the outcome */
    folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = folder->fd >= 0 && flock(folder->fd, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    folder->error = error == ENOENT || error == ENOTDIR ? 0 : error;
    if (error != 0 && folder->fd >= 0) {
        close(folder->fd);
        folder->fd = -1;
    }
    return error;
}

static bool open_and_lock(struct folder *folder)
{
    int error = lock(folder);
    if (error == 0)
        return true;
    log_event(LOG_ERROR, "cache %s: keeping objects in memory alone, since %s cannot be used: %s",
              cache_of(folder)->record.name, folder->path,
              error == EWOULDBLOCK ? "another daemon has it; give each its own" : strerror(error));
    cache_count(cache_of(folder), CACHE_DISK_FAILURES, 1);
    return false;
}

/* A daemon that was still draining when this one started leaves files that we never read. */
static void try_again(struct folder *folder)
{
    if (lock(folder) != 0)
        return;
    start_empty(folder);
    start_over(folder, true);
    log_info("cache %s: using %s from now on", cache_of(folder)->record.name, folder->path);
}

int folder_settle(struct folder *folder)
{
    if (folder->fd < 0 && folder->path && !folder->is_lent)
        try_again(folder);
    if (folder->fd < 0)
        return folder->is_lent ? EBUSY : folder->error;
    remove_doomed(folder);
    if (folder->has_removed && fsync(folder->fd) != 0)
        return errno;
    folder->has_removed = false;
    return folder->error;
}

struct choice {
    struct loop_message message;
    struct folder *folder;
    char *path;
    size_t migration_count;
    struct source_migration migrations[];
};

static void change_folder(struct loop_message *message)
{
    struct choice *choice = (struct choice *)message;
    struct folder *folder = choice->folder;
    if (folder->fd >= 0) {
        start_over(folder, false);
        folder_empty(folder);
        folder_clock_remove(folder->fd);
        close(folder->fd);
    }
    free(folder->path);
    folder->path = choice->path;
    folder->fd = -1;
    folder->error = 0;
    if (folder->path && open_and_lock(folder)) {
        start_over(folder, true);
        folder->clock = folder_clock_load(folder->fd);
        folder_load(folder, choice->migrations, choice->migration_count);
        folder->clock.has_lost_time &= folder->is_hurried;
        save_clock(folder);
    }
    free(choice);
    folder->choices_pending--;
}

void folder_choose(struct folder *folder, const char *path, struct slice migrations)
{
    if (strcmp(path ? path : "", folder->chosen ? folder->chosen : "") == 0)
        return;
    struct choice *choice = malloc(sizeof *choice + migrations.length);
    char *copies[] = {path ? strdup(path) : NULL, path ? strdup(path) : NULL};
    if (!choice || (path && (!copies[0] || !copies[1]))) {
        log_error("cache %s: no memory to change its folder; reload again",
                  cache_of(folder)->record.name);
        free(choice);
        free(copies[0]);
        free(copies[1]);
        return;
    }
    free(folder->chosen);
    folder->chosen = copies[0];
    *choice = (struct choice){{.deliver = change_folder},
                              folder,
                              copies[1],
                              migrations.length / sizeof *choice->migrations};
    if (migrations.length > 0)
        memcpy(choice->migrations, migrations.data, migrations.length);
    folder->choices_pending++;
    loop_post(&cache_of(folder)->keeper, &choice->message);
}

void folder_await_load(struct folder *folder, nanos deadline)
{
    while (folder->choices_pending > 0 && clock_now() < deadline)
        poll(NULL, 0, 1);
}

static void let_go(void *argument)
{
    struct folder *folder = argument;
    nanos deadline = clock_now() + LONGEST_LAST_WRITING;
    folder->is_lent = true;
    if (folder->fd < 0)
        return;
    while (write_one(folder) && clock_now() < deadline)
        continue;
    folder_settle(folder);
    save_clock(folder);
    close(folder->fd);
    folder->fd = -1;
}

void folder_let_go(struct folder *folder)
{
    folder->is_hurried = true;
    loop_call(&cache_of(folder)->keeper, let_go, folder);
}

/* The other process may have written and removed files, so none of them is trusted. */
static void take_back(void *argument)
{
    struct folder *folder = argument;
    folder->is_lent = false;
    folder->is_hurried = false;
    folder->error = 0;
    bool is_open = folder->path && open_and_lock(folder);
    if (is_open)
        start_empty(folder);
    start_over(folder, is_open);
}

void folder_take_back(struct folder *folder)
{
    loop_call(&cache_of(folder)->keeper, take_back, folder);
}

void folder_init(struct folder *folder)
{
    folder->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    folder->fd = -1;
    list_init(&folder->unwritten);
    wakeup_init(&folder->wakeup, &cache_of(folder)->keeper, on_wakeup);
}

void folder_finish(struct folder *folder)
{
    if (folder->fd > 0)
        close(folder->fd);
    free(folder->path);
    free(folder->chosen);
    text_free(&folder->doomed);
}
