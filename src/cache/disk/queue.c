/* Records the changes in memory that the disk has yet to follow. Workers call these functions,
 * which do no I/O; the maintenance thread acts on the records in disk.c and disk_load.c. */
#include "cache/disk/disk.h"

void disk_queue_write(struct disk_cache *disk, struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    if (disk->is_enabled && object->file_number == 0 && !list_is_linked(&object->unwritten_link)) {
        list_append(&disk->unwritten, &object->unwritten_link);
        wakeup_send(&disk->wakeup);
    }
    pthread_mutex_unlock(&disk->lock);
}

void disk_queue_removal(struct disk_cache *disk, struct object *object)
{
    pthread_mutex_lock(&disk->lock);
    list_remove(&object->unwritten_link);
    if (disk->is_enabled && object->file_number != 0) {
        text_add(&disk->to_remove,
                 (struct slice){(const char *)&object->file_number, sizeof object->file_number});
        wakeup_send(&disk->wakeup);
    }
    object->file_number = 0;
    pthread_mutex_unlock(&disk->lock);
}

void disk_invalidate(struct disk_cache *disk, uint64_t hash)
{
    pthread_mutex_lock(&disk->lock);
    if (disk->is_loading)
        disk->invalidated[hash % INVALIDATED_BITS / 64] |= 1ULL << hash % 64;
    pthread_mutex_unlock(&disk->lock);
}

bool disk_is_invalidated(struct disk_cache *disk, uint64_t hash)
{
    pthread_mutex_lock(&disk->lock);
    bool is_invalidated = disk->invalidated[hash % INVALIDATED_BITS / 64] >> hash % 64 & 1;
    pthread_mutex_unlock(&disk->lock);
    return is_invalidated;
}
