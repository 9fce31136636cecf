/* Adds files to the disk tier, and evicts them. Eviction follows CLOCK: the oldest file goes,
 * unless it has been used, in which case it loses one use and becomes the newest. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/events.h"
#include "cache/disk/internal.h"
#include "cache/disk/object_file.h"
#include "cache/disk/open_objects.h"
#include "cache/disk/read.h"

#define EPOCHS_PER_ROUND 4

/* A folder may grow by a few blocks when a file is added to it. */
#define SPARE_BLOCKS 8

/* A file of this size may need a block for its own map. */
#define MIN_MAPPED_SIZE (512 << 10)

/* If evicting did not make room in a full file system, it is not tried again for this long. */
#define FULL_DISK_PAUSE (10 * SECOND)

static uint64_t cost_of(const struct disk_tier *tier, uint64_t size)
{
    return roundup(size, tier->block_size) + (size >= MIN_MAPPED_SIZE ? tier->block_size : 0);
}

void tier_count_index(struct disk_cache *disk)
{
    size_t bytes = disk->tier.index.bytes;
    cache_of(disk)->budget.used += bytes - disk->tier.index_bytes_counted;
    disk->tier.index_bytes_counted = bytes;
}

/* Objects must pass through memory, so a quarter of it is kept for them. */
bool tier_index_is_full(const struct disk_cache *disk)
{
    return disk->tier.index.bytes > CONTAINER_OF(disk, struct cache, disk)->size / 4 * 3;
}

void tier_add(struct disk_cache *disk, struct disk_entry *entry, bool is_current)
{
    struct disk_tier *tier = &disk->tier;
    disk_index_add(&tier->index, entry);
    if (!is_current)
        disk_index_remove(&tier->index, entry);
    list_append(&tier->queue, &entry->queue_link);
    tier->bytes += cost_of(tier, entry->summary.size);
    tier->file_count++;
    if (entry->summary.kind == KIND_SLICE) {
        tier->slice_count++;
        tier_remove_orphans_soon(disk);
    }
    tier_count_index(disk);
}

void tier_remove(struct disk_cache *disk, struct disk_entry *entry)
{
    pthread_mutex_lock(&disk->lock);
    disk_index_remove(&disk->tier.index, entry);
    pthread_mutex_unlock(&disk->lock);
}

static void delete_entry(struct disk_cache *disk, struct disk_entry *entry)
{
    struct disk_tier *tier = &disk->tier;
    open_objects_forget(disk, entry->summary.number);
    disk_remove_file(disk, disk_entry_name(entry).string);
    tier->unsynced |= 1U << subfolder_of(entry->summary.key);
    tier->bytes -= cost_of(tier, entry->summary.size);
    tier->file_count--;
    tier->slice_count -= entry->summary.kind == KIND_SLICE;
    if (entry->summary.kind == KIND_SLICED)
        tier_remove_orphans_soon(disk);
    list_remove(&entry->queue_link);

    size_t bytes_before = tier->index.bytes;
    pthread_mutex_lock(&disk->lock);
    disk_index_delete(&tier->index, entry);
    pthread_mutex_unlock(&disk->lock);
    tier_count_index(disk);
    cache_count_freed(cache_of(disk), bytes_before - tier->index.bytes);
}

void tier_remove_queued(struct disk_cache *disk)
{
    pthread_mutex_lock(&disk->lock);
    struct disk_entry *next = disk->tier.index.removed;
    disk->tier.index.removed = NULL;
    pthread_mutex_unlock(&disk->lock);
    for (struct disk_entry *entry; (entry = next);) {
        next = entry->next_removed;
        delete_entry(disk, entry);
    }
}

void tier_set_state(struct disk_cache *disk, struct disk_entry *entry, enum file_state state)
{
    struct summary summary = entry->summary;
    summary.state = state;
    bool is_renamed = disk->fd >= 0 && renameat(disk->fd, disk_entry_name(entry).string, disk->fd,
                                                summary_name(&summary, entry->filter).string) == 0;
    disk->tier.unsynced |= 1U << subfolder_of(summary.key);
    pthread_mutex_lock(&disk->lock);
    if (is_renamed)
        entry->summary.state = state;
    else
        disk_index_remove(&disk->tier.index, entry);
    pthread_mutex_unlock(&disk->lock);
}

static void advance_epoch(struct disk_tier *tier)
{
    if (++tier->turns_in_epoch < tier->file_count / EPOCHS_PER_ROUND)
        return;
    tier->turns_in_epoch = 0;
    tier->epoch = tier->epoch % UINT8_MAX + 1;
}

/* A sliced object is kept while a client reads it, since its slices are lost with it. */
static bool is_in_use(struct disk_cache *disk, const struct disk_entry *entry)
{
    return entry->uses > 0 ||
           (entry->summary.kind == KIND_SLICED && tier_is_leased(disk, entry->summary.version));
}

/* Evicts one file, or returns false if there is none. */
static bool evict(struct disk_cache *disk)
{
    struct disk_tier *tier = &disk->tier;
    for (size_t turns = 0; !list_is_empty(&tier->queue); turns++) {
        struct disk_entry *oldest = CONTAINER_OF(tier->queue.next, struct disk_entry, queue_link);
        advance_epoch(tier);
        if (!is_in_use(disk, oldest) || turns > MAX_DISK_USES * tier->file_count) {
            cache_count(cache_of(disk), CACHE_DISK_EVICTED, 1);
            tier_remove(disk, oldest);
            tier_remove_queued(disk);
            return true;
        }
        oldest->uses = MAX(oldest->uses, 1) - 1;
        list_remove(&oldest->queue_link);
        list_append(&tier->queue, &oldest->queue_link);
    }
    return false;
}

void tier_make_room(struct disk_cache *disk, uint64_t extra)
{
    struct disk_tier *tier = &disk->tier;
    const struct cache *cache = cache_of(disk);
    tier_remove_queued(disk);
    if (tier_index_is_full(disk) && cache->size > 0 && !tier->has_warned_of_index) {
        tier->has_warned_of_index = true;
        log_event(LOG_WARNING, ABOUT(EVENT_CACHE, cache->record.name),
                  "cache %s: the index of its %zu files takes three quarters of size, so objects "
                  "are evicted before the disk is full; raise size",
                  cache->record.name, tier->file_count);
    }
    uint64_t spare = extra + SPARE_BLOCKS * tier->block_size;
    while ((tier->bytes + spare > tier->size || tier_index_is_full(disk)) && evict(disk))
        continue;
    if (tier->bytes + spare > tier->size) /* a folder does not shrink when it is emptied */
        tier_delete_unknown_files(disk);
}

/* Returns an entry for which there is room, or NULL. No object may take over half of the tier. */
static struct disk_entry *prepare_entry(struct disk_cache *disk, const struct object *object,
                                        uint64_t number, uint64_t size)
{
    uint64_t filter[MAX_FILTER_WORDS];
    struct summary summary = summary_of(object);
    summary.number = number;
    summary.size = size;
    summary.filter_words = purge_filter_of(object, filter);
    pthread_mutex_lock(&disk->lock);
    disk_index_remove_rivals(&disk->tier.index, &summary);
    pthread_mutex_unlock(&disk->lock);

    uint64_t cost = cost_of(&disk->tier, size);
    if (cost > disk->tier.size / 2)
        return NULL;
    tier_make_room(disk, cost);
    return disk_entry_create(&summary, filter);
}

/* Lets the tier turn over in a file system that has less room than disk_size. */
static bool evict_for_space(struct disk_cache *disk, uint64_t size)
{
    struct disk_tier *tier = &disk->tier;
    if (clock_now() < tier->evicts_for_space_from)
        return false;
    log_error("cache %s: %s is full before disk_size is reached, so objects are evicted early; "
              "lower disk_size, or make room",
              cache_of(disk)->record.name, disk->path);
    cache_count(cache_of(disk), CACHE_DISK_FAILURES, 1);
    uint64_t before = tier->bytes;
    while (before - tier->bytes < cost_of(tier, size) + SPARE_BLOCKS * tier->block_size &&
           evict(disk))
        continue;
    return true;
}

static int write_file_of(struct disk_cache *disk, struct disk_entry *entry, struct slice header,
                         const struct body *body)
{
    struct file_name name = disk_entry_name(entry);
    struct file_version version;
    int error = disk_write_file(disk, name.string, header, body, &version);
    if (error == ENOENT) {
        tier_make_subfolder(disk, subfolder_of(entry->summary.key));
        error = disk_write_file(disk, name.string, header, body, &version);
    }
    if ((error == ENOSPC || error == EDQUOT) && evict_for_space(disk, entry->summary.size)) {
        error = disk_write_file(disk, name.string, header, body, &version);
        if (error != 0)
            disk->tier.evicts_for_space_from = clock_now() + FULL_DISK_PAUSE;
    }
    if (error == 0)
        entry->verified_as = verification_stamp(&version);
    return error;
}

/* Returns the entry if its file is in place, and otherwise frees it. */
static struct disk_entry *finish_entry(struct disk_cache *disk, struct disk_entry *entry, int error)
{
    tier_measure_folder(disk, subfolder_of(entry->summary.key));
    if (error == 0)
        return entry;
    if (error == EBADMSG)
        cache_count(cache_of(disk), CACHE_DAMAGED_FILES, 1);
    else
        disk_report_write_error(disk, error);
    free(entry);
    return NULL;
}

struct disk_entry *tier_write(struct disk_cache *disk, const struct object *object, uint64_t number)
{
    struct text header = {0};
    object_file_write_header(object, clock_boot(), disk->clock.offset, &header);
    struct disk_entry *entry = prepare_entry(
        disk, object, number, header.length + object->body->length + OBJECT_FILE_CHECKSUM_SIZE);
    if (entry)
        entry = finish_entry(
            disk, entry,
            header.failed ? ENOMEM : write_file_of(disk, entry, text_slice(&header), object->body));
    text_free(&header);
    return entry;
}

struct disk_entry *tier_move_in(struct disk_cache *disk, const struct object *object,
                                uint64_t number, const char *name)
{
    struct disk_entry *entry =
        prepare_entry(disk, object, number, object->body->file->version.size);
    if (!entry)
        return NULL;
    tier_make_subfolder(disk, subfolder_of(entry->summary.key));
    bool is_moved = renameat(disk->fd, name, disk->fd, disk_entry_name(entry).string) == 0;
    return finish_entry(disk, entry, is_moved ? 0 : errno);
}
