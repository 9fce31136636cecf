/* Loads and removes the object files in a cache's directory. Files with other names are left
 * alone. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cache/cache.h"
#include "cache/disk/object_file.h"

#define SUFFIX ".object"
#define MAX_METADATA_SIZE (16 * HTTP_MAX_HEAD)

struct file_name disk_file_name(uint64_t number)
{
    struct file_name name;
    snprintf(name.string, sizeof name.string, "%016" PRIx64 SUFFIX, number);
    return name;
}

static void set_error(struct disk_cache *disk, const char *action)
{
    disk->error = errno;
    cache_count(cache_of(disk), CACHE_DISK_FAILURES, 1);
    log_error("cache %s: cannot %s %s: %s; empty it before the next start",
              cache_of(disk)->record.name, action, disk->path, strerror(errno));
}

void disk_remove_file(struct disk_cache *disk, uint64_t number)
{
    disk->has_removed = true;
    if (unlinkat(disk->fd, disk_file_name(number).string, 0) != 0 && errno != ENOENT)
        set_error(disk, "remove a file from");
}

/* Whether another program wrote the file. A file counts as the cache's own if it starts with zeros,
 * as a crash can leave it, has a newer version, or cannot be read. Such a file must be removed, or
 * it could bring back a purged object. */
static bool is_foreign(const struct disk_cache *disk, uint64_t number)
{
    struct file_name name = disk_file_name(number);
    struct stat file;
    if (fstatat(disk->fd, name.string, &file, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(file.st_mode))
        return true;
    int fd = openat(disk->fd, name.string, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    char start[sizeof OBJECT_FILE_MAGIC - 1];
    ssize_t length = read(fd, start, sizeof start);
    close(fd);
    return length > 0 && start[0] != '\0' && memcmp(start, OBJECT_FILE_MAGIC, length) != 0;
}

static void remove_unless_foreign(struct disk_cache *disk, uint64_t number)
{
    if (!is_foreign(disk, number))
        disk_remove_file(disk, number);
}

static void each_file(struct disk_cache *disk, void (*visit)(struct disk_cache *, uint64_t number))
{
    int fd = openat(disk->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    if (!listing) {
        set_error(disk, "list");
        if (fd >= 0)
            close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        uint64_t number = strtoull(entry->d_name, NULL, 16);
        if (number == 0 || number > INT64_MAX ||
            strcmp(entry->d_name, disk_file_name(number).string) != 0)
            continue;
        disk->last_number = MAX(disk->last_number, number);
        visit(disk, number);
    }
    closedir(listing);
}

void disk_clear(struct disk_cache *disk)
{
    each_file(disk, remove_unless_foreign);
}

/* Returns the current source hash for an object from a version 1 file. Every route that could have
 * stored the object must be safe and agree on the new hash. Otherwise the object gets a hash that
 * no route has, and stays unused until it is purged or evicted. */
static uint64_t migrated_source(const struct disk_cache *disk, uint64_t source)
{
    const struct source_migration *found = NULL;
    ARRAY_EACH (migration, disk->migrations) {
        if (migration->from != source)
            continue;
        if (!migration->is_safe || (found && found->to != migration->to))
            return ~source;
        found = migration;
    }
    return found ? found->to : source;
}

/* `is_changed` tells whether the object differs from its file. */
static struct object *object_from(struct cache *cache, struct slice file, bool *is_changed)
{
    struct object_draft draft;
    struct slice bytes;
    unsigned version = object_file_read(file, &draft, &bytes);
    if (version == 0) {
        cache_count(cache, CACHE_DAMAGED_FILES, 1);
        return NULL;
    }
    uint64_t source = version == 1 ? migrated_source(&cache->disk, draft.source) : draft.source;
    bool is_dated = disk_clock_to_boot(&cache->disk.clock, clock_boot(), &draft.freshness.born_at);
    *is_changed = source != draft.source || !is_dated;
    draft.source = source;
    draft.hash = cache_hash(cache, draft.texts[TEXT_KEY]);
    struct object *object =
        bytes.length <= cache->max_object ? object_create(&cache->budget, &draft) : NULL;
    if (object && cache_has_space(cache, body_cost(bytes.length)))
        object->body = body_create(&cache->budget, bytes.length);
    if (!object || !object->body) {
        object_release(object);
        return NULL;
    }
    memcpy(object->body->bytes, bytes.data, bytes.length);
    object->body->length = bytes.length;
    return object;
}

/* Stores a loaded object, unless traffic has stored or invalidated its key since loading began. If
 * `number` is 0, the object is written to a new file. */
static bool adopt(struct disk_cache *disk, struct object *object, uint64_t number)
{
    struct cache *cache = cache_of(disk);
    struct cache_shard *shard = cache_shard(cache, object->hash);
    pthread_mutex_lock(&shard->lock);
    object->file_number = number;
    if (!disk_is_invalidated(disk, object->hash) && !shard_find_variant(cache, object))
        shard_store(cache, object);
    bool is_adopted = object->is_stored;
    pthread_mutex_unlock(&shard->lock);
    return is_adopted;
}

/* Once the daemon is stopping, the remaining files are left for the next process to load. */
static void load_file(struct disk_cache *disk, uint64_t number)
{
    struct cache *cache = cache_of(disk);
    if (disk->is_stopping) {
        disk->error = EBUSY;
        return;
    }
    struct text file = {0};
    bool is_changed = false;
    int fd = openat(disk->fd, disk_file_name(number).string,
                    O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct object *object =
        fd >= 0 && file_read_from(fd, cache->max_object + MAX_METADATA_SIZE, &file)
            ? object_from(cache, text_slice(&file), &is_changed)
            : NULL;
    if (!object || !adopt(disk, object, is_changed ? 0 : number) || is_changed)
        remove_unless_foreign(disk, number);
    if (fd >= 0)
        close(fd);
    object_release(object);
    text_free(&file);
}

void disk_load(struct disk_cache *disk, const struct source_migration *migrations, size_t count)
{
    disk->migrations.items = migrations;
    disk->migrations.count = count;
    each_file(disk, load_file);
    disk->migrations.count = 0;
    pthread_mutex_lock(&disk->lock);
    disk->is_loading = false;
    pthread_mutex_unlock(&disk->lock);
    log_info("cache %s: holding %zu objects after reading %s", cache_of(disk)->record.name,
             cache_object_count(cache_of(disk)), disk->path);
}
