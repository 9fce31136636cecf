/* Opens the disk tier, builds its index from the names of its files, and looks after its
 * subfolders. Files with other names are left alone. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cache/disk/internal.h"
#include "cache/disk/open_objects.h"

#define ALL_SUBFOLDERS ((1U << SUBFOLDER_COUNT) - 1)
#define MIN_BLOCK_SIZE 512
#define MAX_BLOCK_SIZE (64 << 10)

void tier_make_subfolder(struct disk_cache *disk, unsigned subfolder)
{
    if (mkdirat(disk->fd, subfolder_name(subfolder).string, 0700) == 0 || errno != ENOENT ||
        mkdirat(disk->fd, TIER_FOLDER, 0700) != 0)
        return;
    (void)mkdirat(disk->fd, subfolder_name(subfolder).string, 0700);
    tier_measure_folder(disk, SUBFOLDER_COUNT);
}

static uint64_t bytes_of(const struct disk_cache *disk, const char *name)
{
    struct stat file;
    return fstatat(disk->fd, name, &file, 0) == 0 ? (uint64_t)file.st_blocks * S_BLKSIZE : 0;
}

/* The one block is for the clock's file. */
void tier_measure_folder(struct disk_cache *disk, unsigned subfolder)
{
    struct disk_tier *tier = &disk->tier;
    uint64_t bytes = subfolder < SUBFOLDER_COUNT
                         ? bytes_of(disk, subfolder_name(subfolder).string)
                         : bytes_of(disk, ".") + bytes_of(disk, TIER_FOLDER) + tier->block_size;
    tier->bytes += bytes - tier->folder_bytes[subfolder];
    tier->folder_bytes[subfolder] = bytes;
}

int tier_sync(struct disk_cache *disk)
{
    for (unsigned i = 0; i < SUBFOLDER_COUNT; i++) {
        if (!(disk->tier.unsynced & 1U << i))
            continue;
        int fd = openat(disk->fd, subfolder_name(i).string, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        int error = fd >= 0 && fsync(fd) == 0 ? 0 : errno;
        if (fd >= 0)
            close(fd);
        if (error != 0 && error != ENOENT)
            return error;
        disk->tier.unsynced &= ~(1U << i);
    }
    return 0;
}

/* The folder is opened again, without the lock, so that its files can still be read while a new
 * process has it. */
bool tier_open(struct disk_cache *disk)
{
    struct disk_tier *tier = &disk->tier;
    struct statvfs file_system;
    int fd = fstatvfs(disk->fd, &file_system) == 0
                 ? openat(disk->fd, ".", O_PATH | O_DIRECTORY | O_CLOEXEC)
                 : -1;
    struct open_file *folder = fd >= 0 ? open_file_create(fd, &(struct file_version){0}) : NULL;
    if (!folder)
        return false;
    tier->block_size = MAX(MIN_BLOCK_SIZE, MIN(file_system.f_frsize, MAX_BLOCK_SIZE));
    pthread_mutex_lock(&disk->lock);
    tier->index.secret = cache_of(disk)->secret;
    tier->folder = folder;
    tier->unlisted = ALL_SUBFOLDERS;
    tier->epoch = 1;
    tier->is_open = true;
    pthread_mutex_unlock(&disk->lock);
    return true;
}

void tier_close(struct disk_cache *disk)
{
    struct disk_tier *tier = &disk->tier;
    pthread_mutex_lock(&disk->lock);
    struct disk_index index = tier->index;
    struct open_file *folder = tier->folder;
    tier->index = (struct disk_index){0};
    tier->folder = NULL;
    tier->unlisted = tier->awaited = 0;
    tier->is_open = false;
    pthread_mutex_unlock(&disk->lock);

    disk_index_clear(&index);
    if (folder)
        open_objects_forget_all();
    open_file_release(folder);
    tier_count_index(disk);
    list_init(&tier->queue);
    memset(tier->folder_bytes, 0, sizeof tier->folder_bytes);
    tier->bytes = tier->file_count = tier->slice_count = 0;
}

struct listed_file {
    struct summary summary;
    uint64_t filter[MAX_FILTER_WORDS];
};

static void delete_listed(struct disk_cache *disk, const struct listed_file *file)
{
    disk_remove_file(disk, summary_name(&file->summary, file->filter).string);
    disk->tier.unsynced |= 1U << subfolder_of(file->summary.key);
}

/* A file that cannot be indexed is deleted, since no purge would find it. */
static void index_file(struct disk_cache *disk, const char *name, void *subfolder)
{
    struct listed_file file;
    if (!summary_parse(*(unsigned *)subfolder, name, &file.summary, file.filter))
        return;
    disk->last_number = MAX(disk->last_number, file.summary.number);
    struct disk_entry *entry =
        tier_index_is_full(disk) ? NULL : disk_entry_create(&file.summary, file.filter);
    if (!entry) {
        delete_listed(disk, &file);
        return;
    }
    pthread_mutex_lock(&disk->lock);
    tier_add(disk, entry, !disk_is_invalidated(disk, file.summary.key));
    pthread_mutex_unlock(&disk->lock);
    cache_make_space(cache_of(disk), 0);
}

/* Lists one subfolder, by preference one that a lookup is waiting for. Returns whether any is left.
 */
static bool list_next(struct disk_cache *disk)
{
    struct disk_tier *tier = &disk->tier;
    pthread_mutex_lock(&disk->lock);
    unsigned urgent = tier->awaited & tier->unlisted;
    unsigned subfolder = __builtin_ctz(urgent != 0 ? urgent : tier->unlisted);
    pthread_mutex_unlock(&disk->lock);

    disk_list(disk, subfolder_name(subfolder).string, index_file, &subfolder);
    tier_measure_folder(disk, subfolder);

    pthread_mutex_lock(&disk->lock);
    tier->unlisted &= ~(1U << subfolder);
    pthread_mutex_unlock(&disk->lock);
    disk_wake_waiters(disk);
    return tier->unlisted != 0;
}

static int compare_ages(const void *first, const void *second)
{
    uint64_t a = (*(struct disk_entry *const *)first)->summary.number;
    uint64_t b = (*(struct disk_entry *const *)second)->summary.number;
    return (a > b) - (a < b);
}

/* If memory runs out, the first files to be evicted are merely not the oldest. */
static void sort_queue(struct disk_tier *tier)
{
    struct disk_entry **entries = calloc(tier->file_count + 1, sizeof(struct disk_entry *));
    if (!entries)
        return;
    size_t count = 0;
    LIST_EACH (node, &tier->queue)
        entries[count++] = CONTAINER_OF(node, struct disk_entry, queue_link);
    qsort(entries, count, sizeof(struct disk_entry *), compare_ages);
    list_init(&tier->queue);
    for (size_t i = 0; i < count; i++)
        list_append(&tier->queue, &entries[i]->queue_link);
    free(entries);
}

static void mark_undated(struct disk_entry *entry, void *context)
{
    struct disk_cache *disk = context;
    if (entry->summary.kind != KIND_SLICE && entry->summary.state != FILE_IS_UNDATED &&
        !disk->is_stopping)
        tier_set_state(disk, entry, FILE_IS_UNDATED);
}

void tier_mark_folder(struct disk_cache *disk)
{
    int fd = openat(disk->fd, TIER_MARKER, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    else
        log_error("cache %s: cannot write to %s: %s; the next start will empty it",
                  cache_of(disk)->record.name, disk->path, strerror(errno));
}

/* A stop does not cut the listing short, since no file may be written until the rest are known. */
void tier_load(struct disk_cache *disk)
{
    if (faccessat(disk->fd, TIER_MARKER, F_OK, 0) != 0) {
        tier_delete_unknown_files(disk);
        if (disk->error == 0 && tier_sync(disk) == 0)
            tier_mark_folder(disk);
    }
    while (list_next(disk))
        continue;
    tier_measure_folder(disk, SUBFOLDER_COUNT);
    sort_queue(&disk->tier);
    tier_make_room(disk, 0);
    if (disk->clock.has_lost_time)
        disk_index_each(&disk->tier.index, mark_undated, disk);
}

static void delete_if_unknown(struct disk_cache *disk, const char *name, void *subfolder)
{
    struct listed_file file;
    if (!summary_parse(*(unsigned *)subfolder, name, &file.summary, file.filter))
        return;
    const struct disk_entry *entry =
        disk_index_find(&disk->tier.index, file.summary.key, file.summary.number);
    if (!entry ||
        strcmp(disk_entry_name(entry).string, summary_name(&file.summary, file.filter).string) != 0)
        delete_listed(disk, &file);
}

/* Removing a folder fails unless it is empty. */
void tier_delete_unknown_files(struct disk_cache *disk)
{
    if (!disk_has_tier(disk))
        disk_remove_file(disk, TIER_MARKER);
    for (unsigned i = 0; i < SUBFOLDER_COUNT; i++) {
        disk_list(disk, subfolder_name(i).string, delete_if_unknown, &i);
        (void)unlinkat(disk->fd, subfolder_name(i).string, AT_REMOVEDIR);
    }
    (void)unlinkat(disk->fd, TIER_FOLDER, AT_REMOVEDIR);
    for (unsigned i = 0; i <= SUBFOLDER_COUNT && disk_has_tier(disk); i++)
        tier_measure_folder(disk, i);
}
