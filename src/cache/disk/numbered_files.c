/* Loads and removes the files of a folder that is a copy of memory, which are named by number.
 * Files with other names are left alone. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cache/disk/internal.h"
#include "cache/disk/object_file.h"
#include "cache/disk/read.h"

#define SUFFIX ".object"
#define MAX_METADATA_SIZE (16 * HTTP_MAX_HEAD)

struct numbered_name numbered_name_of(uint64_t number)
{
    struct numbered_name name;
    snprintf(name.string, sizeof name.string, "%016" PRIx64 SUFFIX, number);
    return name;
}

/* Returns 0 for any other name. */
static uint64_t number_of(struct disk_cache *disk, const char *name)
{
    uint64_t number = strtoull(name, NULL, 16);
    if (number > INT64_MAX || strcmp(name, numbered_name_of(number).string) != 0 ||
        strcmp(name, TIER_MARKER) == 0)
        return 0;
    disk->last_number = MAX(disk->last_number, number);
    return number;
}

/* Whether another program wrote the file. A file counts as the cache's own if it starts with zeros,
 * as a crash can leave it, has a newer version, or cannot be read. Such a file must be removed, or
 * it could bring back a purged object. */
static bool is_foreign(const struct disk_cache *disk, const char *name)
{
    struct stat file;
    if (fstatat(disk->fd, name, &file, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(file.st_mode))
        return true;
    int fd = openat(disk->fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    char start[sizeof OBJECT_FILE_MAGIC - 1];
    ssize_t length = read(fd, start, sizeof start);
    close(fd);
    return length > 0 && start[0] != '\0' && memcmp(start, OBJECT_FILE_MAGIC, length) != 0;
}

static void remove_unless_foreign(struct disk_cache *disk, const char *name, void *unused UNUSED)
{
    if (number_of(disk, name) != 0 && !is_foreign(disk, name))
        disk_remove_file(disk, name);
}

void numbered_files_clear(struct disk_cache *disk)
{
    disk_list(disk, ".", remove_unless_foreign, NULL);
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

/* Brings what a file says up to date. Returns whether the file itself is then out of date. */
static bool update(const struct disk_cache *disk, unsigned version, uint64_t *source,
                   struct freshness *freshness)
{
    uint64_t stored = *source;
    if (version == 1)
        *source = migrated_source(disk, stored);
    bool is_dated = disk_clock_to_boot(&disk->clock, clock_boot(), &freshness->born_at);
    return *source != stored || !is_dated;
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
    *is_changed = update(&cache->disk, version, &draft.source, &draft.freshness);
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

static bool is_invalidated(struct disk_cache *disk, const struct object *object)
{
    uint64_t key = summary_key_of(object_text(object, TEXT_KEY));
    pthread_mutex_lock(&disk->lock);
    bool is_noted = disk_is_invalidated(disk, key);
    pthread_mutex_unlock(&disk->lock);
    return is_noted;
}

/* Stores a loaded object, unless traffic has stored or invalidated its key since loading began. If
 * `number` is 0, the object is written to a new file. */
static bool adopt(struct disk_cache *disk, struct object *object, uint64_t number)
{
    struct cache *cache = cache_of(disk);
    struct cache_shard *shard = cache_shard(cache, object->hash);
    pthread_mutex_lock(&shard->lock);
    object->file_number = number;
    if (!is_invalidated(disk, object) && !shard_find_variant(cache, object))
        shard_store(cache, object);
    bool is_adopted = object->is_stored;
    pthread_mutex_unlock(&shard->lock);
    return is_adopted;
}

/* Returns whether the file is still needed. */
static bool load_into_memory(struct disk_cache *disk, const char *name, uint64_t number)
{
    struct cache *cache = cache_of(disk);
    struct text file = {0};
    bool is_changed = false;
    int fd = openat(disk->fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct object *object =
        fd >= 0 && file_read_from(fd, cache->max_object + MAX_METADATA_SIZE, &file)
            ? object_from(cache, text_slice(&file), &is_changed)
            : NULL;
    bool is_needed = object && adopt(disk, object, is_changed ? 0 : number) && !is_changed;
    if (fd >= 0)
        close(fd);
    object_release(object);
    text_free(&file);
    return is_needed;
}

/* Only a file that is out of date is copied. What traffic has stored meanwhile is written too, so
 * that a long import holds up no other object. */
static void move_into_tier(struct disk_cache *disk, const char *name)
{
    for (size_t count = disk->unwritten_count; count > 0; count--)
        disk_write_next(disk);
    struct object *object = read_unverified(disk, disk->fd, name);
    if (!object) {
        cache_count(cache_of(disk), errno == EBADMSG ? CACHE_DAMAGED_FILES : CACHE_DISK_FAILURES,
                    1);
        return;
    }
    bool is_changed =
        update(disk, read_format_version(object->body), &object->source, &object->freshness);
    struct summary summary = summary_of(object);
    struct disk_entry *entry = NULL;
    if (!disk_index_has_rival(&disk->tier.index, &summary))
        entry = is_changed ? tier_write(disk, object, ++disk->last_number)
                           : tier_move_in(disk, object, ++disk->last_number, name);
    pthread_mutex_lock(&disk->lock);
    if (entry)
        tier_add(disk, entry, !disk_is_invalidated(disk, summary.key));
    pthread_mutex_unlock(&disk->lock);
    object_release(object);
}

/* A file that cannot be read might have been invalidated. */
static bool is_file_invalidated(struct disk_cache *disk, const char *name)
{
    pthread_mutex_lock(&disk->lock);
    bool has_noted_any = disk->invalidated.added > 0;
    pthread_mutex_unlock(&disk->lock);
    if (!has_noted_any)
        return false;
    struct object *object = read_unverified(disk, disk->fd, name);
    bool is_outdated = !object || is_invalidated(disk, object);
    object_release(object);
    return is_outdated;
}

/* Once the daemon is stopping, the remaining files are left for the next process to load, except
 * those that have been invalidated. */
static void load_file(struct disk_cache *disk, const char *name, void *unused)
{
    uint64_t number = number_of(disk, name);
    if (number == 0)
        return;
    if (disk->is_stopping) {
        disk->error = EBUSY;
        if (!is_file_invalidated(disk, name))
            return;
    } else if (disk_has_tier(disk)) {
        move_into_tier(disk, name);
    } else if (load_into_memory(disk, name, number)) {
        return;
    }
    remove_unless_foreign(disk, name, unused);
}

static void note_file(struct disk_cache *disk, const char *name, void *is_found)
{
    *(bool *)is_found |= number_of(disk, name) != 0;
}

bool numbered_files_exist(struct disk_cache *disk)
{
    bool is_found = false;
    disk_list(disk, ".", note_file, &is_found);
    return is_found;
}

void numbered_files_load(struct disk_cache *disk)
{
    disk_list(disk, ".", load_file, NULL);
}
