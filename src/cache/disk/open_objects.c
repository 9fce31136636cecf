#include "cache/disk/open_objects.h"

#include <unistd.h>

#include "cache/disk/internal.h"

#define SLOT_COUNT 8192
#define PAUSE_AFTER_SHORTAGE (10 * SECOND)

/* The heads cannot be evicted, so they take at most this fraction of the memory for objects. */
#define MEMORY_DIVISOR 8

struct slot {
    struct disk_cache *disk; /* NULL if the slot is empty */
    uint64_t number;
    struct object *object;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* lock order: a disk's lock first */
static struct slot slots[SLOT_COUNT];
static atomic_uint object_count;
static _Atomic nanos paused_until;

/* A tier numbers its files in sequence, so those written at about the same time do not collide. */
static struct slot *slot_of(const struct disk_cache *disk, uint64_t number)
{
    return &slots[(hash_pair((uintptr_t)disk, 0) + number) % SLOT_COUNT];
}

static size_t weight_of(const struct object *object)
{
    return object_weight(object) + sizeof(struct body);
}

/* Returns the slot's object, or NULL. The caller holds the lock. */
static struct object *empty(struct slot *slot)
{
    struct object *object = slot->object;
    if (!object)
        return NULL;
    slot->disk->tier.open_bytes -= weight_of(object);
    object_count--;
    *slot = (struct slot){0};
    return object;
}

struct object *open_objects_find(struct disk_cache *disk, uint64_t number)
{
    struct slot *slot = slot_of(disk, number);
    pthread_mutex_lock(&lock);
    struct object *object =
        slot->disk == disk && slot->number == number ? object_retain(slot->object) : NULL;
    pthread_mutex_unlock(&lock);
    return object;
}

/* The kernel gives out the lowest free descriptor, so a low one means that many are left. */
static bool has_room_for(struct disk_cache *disk, const struct object *object)
{
    size_t most = memory_for_objects(disk) / MEMORY_DIVISOR;
    return disk->tier.open_bytes + weight_of(object) <= most && clock_now() >= paused_until &&
           object->body->file->fd < getdtablesize() / 4;
}

/* Without room the slot is still emptied, so that the table turns over. A file that may have been
 * deleted must not stay open, or its space would not be freed. */
void open_objects_keep(struct disk_cache *disk, const struct summary *summary,
                       struct object *object)
{
    struct slot *slot = slot_of(disk, summary->number);
    bool has_room = has_room_for(disk, object);
    pthread_mutex_lock(&disk->lock);
    pthread_mutex_lock(&lock);
    struct object *former = empty(slot);
    if (has_room && !disk->is_released &&
        disk_index_find(&disk->tier.index, summary->key, summary->number)) {
        *slot = (struct slot){disk, summary->number, object_retain(object)};
        disk->tier.open_bytes += weight_of(object);
        object_count++;
    }
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&disk->lock);
    object_release(former);
}

void open_objects_forget(struct disk_cache *disk, uint64_t number)
{
    struct slot *slot = slot_of(disk, number);
    pthread_mutex_lock(&lock);
    struct object *former = slot->disk == disk && slot->number == number ? empty(slot) : NULL;
    pthread_mutex_unlock(&lock);
    object_release(former);
}

void open_objects_forget_all(void)
{
    for (struct slot *slot = slots; slot < slots + SLOT_COUNT && object_count > 0; slot++) {
        pthread_mutex_lock(&lock);
        struct object *former = empty(slot);
        pthread_mutex_unlock(&lock);
        object_release(former);
    }
}

void open_objects_free_descriptors(void)
{
    paused_until = clock_now() + PAUSE_AFTER_SHORTAGE;
    open_objects_forget_all();
}
