/* Records the changes in memory that the disk has yet to follow, and answers memory's questions
 * about the tier. Workers call these functions, which do no I/O. */
#include "cache/disk/internal.h"

void disk_unqueue(struct disk_cache *disk, struct object *object)
{
    if (!list_is_linked(&object->unwritten_link))
        return;
    list_remove(&object->unwritten_link);
    disk->unwritten_count--;
    disk->unwritten_bytes -= object_weight(object);
}

void disk_queue_write(struct disk_cache *disk, struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    if (disk->is_enabled && object->file_number == 0 && !list_is_linked(&object->unwritten_link)) {
        if (disk_has_tier(disk)) {
            struct summary summary = summary_of(object);
            disk_index_remove_rivals(&disk->tier.index, &summary);
        }
        list_append(&disk->unwritten, &object->unwritten_link);
        disk->unwritten_count++;
        disk->unwritten_bytes += object_weight(object);
        wakeup_send(&disk->wakeup);
    }
    pthread_mutex_unlock(&disk->lock);
}

/* The caller holds the disk's lock. */
static struct disk_entry *entry_of(struct disk_cache *disk, const struct object *object)
{
    if (!disk_has_tier(disk) || object->file_number == 0)
        return NULL;
    return disk_index_find(&disk->tier.index, summary_key_of(object_text(object, TEXT_KEY)),
                           object->file_number);
}

/* The same, but a sliced object's entry may be that of its renewal. */
static struct disk_entry *entry_of_version(struct disk_cache *disk, const struct object *object)
{
    if (!disk_has_tier(disk) || !object_is_sliced(object))
        return entry_of(disk, object);
    struct summary own = summary_of(object);
    struct disk_entry *entry = disk_index_first(&disk->tier.index, own.key);
    while (entry && !(entry->summary.kind == KIND_SLICED && entry->summary.version == own.version))
        entry = disk_index_next(entry);
    return entry;
}

/* The caller holds the disk's lock. */
static void queue_removal(struct disk_cache *disk, struct object *object)
{
    struct disk_entry *entry = entry_of_version(disk, object);
    if (entry)
        disk_index_remove(&disk->tier.index, entry);
    else if (disk->is_enabled && object->file_number != 0 && !disk_has_tier(disk))
        text_add(&disk->to_remove,
                 (struct slice){(const char *)&object->file_number, sizeof object->file_number});
    if (disk->is_enabled && (entry || object->file_number != 0))
        wakeup_send(&disk->wakeup);
    disk_unqueue(disk, object);
    object->file_number = 0;
}

/* During the load, the object may have replaced one whose file has not been found yet. */
void disk_queue_removal(struct disk_cache *disk, struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    if (disk_notes_invalidations(disk))
        bloom_add(&disk->invalidated, summary_key_of(object_text(object, TEXT_KEY)));
    queue_removal(disk, object);
    pthread_mutex_unlock(&disk->lock);
}

void disk_rewrite(struct disk_cache *disk, struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    queue_removal(disk, object);
    pthread_mutex_unlock(&disk->lock);
    disk_queue_write(disk, object);
}

void disk_note_eviction(struct disk_cache *disk, struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    if (!disk_has_tier(disk) || list_is_linked(&object->unwritten_link))
        queue_removal(disk, object);
    pthread_mutex_unlock(&disk->lock);
}

void disk_invalidate(struct disk_cache *disk, struct slice key)
{
    pthread_mutex_lock(&disk->lock);
    if (disk_notes_invalidations(disk))
        bloom_add(&disk->invalidated, summary_key_of(key));
    if (disk_has_tier(disk) && disk_index_remove_key(&disk->tier.index, summary_key_of(key)))
        wakeup_send(&disk->wakeup);
    pthread_mutex_unlock(&disk->lock);
}

bool disk_awaits(struct disk_cache *disk, const struct object *object)
{
    if (disk_backlog(disk) == 0)
        return false;
    pthread_mutex_lock(&disk->lock);
    bool is_unwritten = list_is_linked(&object->unwritten_link);
    pthread_mutex_unlock(&disk->lock);
    return is_unwritten;
}

bool disk_has_key(struct disk_cache *disk, struct slice key)
{
    uint64_t hash = summary_key_of(key);
    pthread_mutex_lock(&disk->lock);
    bool has_key = disk_index_first(&disk->tier.index, hash) != NULL;
    pthread_mutex_unlock(&disk->lock);
    return has_key;
}

bool disk_has_file_of(struct disk_cache *disk, const struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    bool has_file = entry_of_version(disk, object) != NULL;
    pthread_mutex_unlock(&disk->lock);
    return has_file;
}

bool disk_confirm(struct disk_cache *disk, struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    struct disk_entry *entry = entry_of(disk, object);
    if (entry) {
        disk_entry_count_use(entry);
        object->is_marked_stale = entry->summary.state == FILE_IS_REFRESHED;
    }
    pthread_mutex_unlock(&disk->lock);
    return entry != NULL;
}

void disk_count_use(struct disk_cache *disk, struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    struct disk_entry *entry = entry_of(disk, object);
    if (entry)
        disk_entry_count_use(entry);
    if (!list_is_linked(&object->unwritten_link))
        object->disk_epoch = disk->tier.epoch;
    pthread_mutex_unlock(&disk->lock);
}
