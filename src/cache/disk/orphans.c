/* Removes the slices whose sliced object has gone, whether by a purge, a new version, eviction or a
 * crash. No request can reach them any more, so this only frees their space. */
#include <stdlib.h>

#include "cache/disk/internal.h"
#include "cache/slicing.h"

/* A search goes through the whole index, so a large index is searched less often. */
#define SEARCH_DELAY (2 * SECOND)
#define DELAY_PER_FILE (SECOND / 50000)

void tier_take_lease(struct disk_cache *disk, struct version_lease *lease, uint64_t version)
{
    lease->version = version;
    pthread_mutex_lock(&disk->lock);
    list_append(&disk->tier.leases, &lease->link);
    pthread_mutex_unlock(&disk->lock);
}

void tier_return_lease(struct disk_cache *disk, struct version_lease *lease)
{
    pthread_mutex_lock(&disk->lock);
    list_remove(&lease->link);
    pthread_mutex_unlock(&disk->lock);
}

bool tier_is_leased(struct disk_cache *disk, uint32_t version)
{
    bool is_leased = false;
    pthread_mutex_lock(&disk->lock);
    LIST_EACH (node, &disk->tier.leases)
        is_leased |= CONTAINER_OF(node, struct version_lease, link)->version == version;
    pthread_mutex_unlock(&disk->lock);
    return is_leased;
}

/* Both lists hold versions, as uint32_t. */
struct search {
    struct disk_cache *disk;
    struct text stored;
    struct text leased;
};

static void add_version(struct text *versions, uint32_t version)
{
    text_add(versions, (struct slice){(const char *)&version, sizeof version});
}

static int compare_versions(const void *first, const void *second)
{
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

static void sort_versions(struct text *versions)
{
    if (versions->length > 0)
        qsort(versions->data, versions->length / sizeof(uint32_t), sizeof(uint32_t),
              compare_versions);
}

static bool has_version(const struct text *versions, uint32_t version)
{
    return versions->length > 0 &&
           bsearch(&version, versions->data, versions->length / sizeof version, sizeof version,
                   compare_versions);
}

static void note_sliced(struct disk_entry *entry, void *context)
{
    if (entry->summary.kind == KIND_SLICED)
        add_version(&((struct search *)context)->stored, entry->summary.version);
}

/* A renewal takes a sliced object out of the index until it has been written again. So the
 * unwritten objects are listed after the index. */
static void list_versions(struct search *search)
{
    struct disk_cache *disk = search->disk;
    disk_index_each(&disk->tier.index, note_sliced, search);
    pthread_mutex_lock(&disk->lock);
    LIST_EACH (node, &disk->unwritten) {
        const struct object *object = CONTAINER_OF(node, struct object, unwritten_link);
        if (object_is_sliced(object))
            add_version(&search->stored, slicing_of(object).version);
    }
    LIST_EACH (node, &disk->tier.leases)
        add_version(&search->leased, CONTAINER_OF(node, struct version_lease, link)->version);
    pthread_mutex_unlock(&disk->lock);
    sort_versions(&search->stored);
    sort_versions(&search->leased);
}

static void remove_if_orphan(struct disk_entry *entry, void *context)
{
    struct search *search = context;
    if (entry->summary.kind != KIND_SLICE || has_version(&search->stored, entry->summary.version))
        return;
    if (has_version(&search->leased, entry->summary.version))
        tier_remove_orphans_soon(search->disk);
    else
        tier_remove(search->disk, entry);
}

static void search_for_orphans(struct timer *timer)
{
    struct disk_cache *disk = CONTAINER_OF(timer, struct disk_cache, tier.orphan_timer);
    if (disk->tier.slice_count == 0 || disk->fd < 0)
        return;
    struct search search = {.disk = disk};
    list_versions(&search);
    if (search.stored.failed || search.leased.failed)
        tier_remove_orphans_soon(disk);
    else
        disk_index_each(&disk->tier.index, remove_if_orphan, &search);
    text_free(&search.stored);
    text_free(&search.leased);
    tier_remove_queued(disk);
}

void tier_remove_orphans_now(struct disk_cache *disk)
{
    struct timer *timer = &disk->tier.orphan_timer;
    if (timer_remaining(timer) == FOREVER)
        return;
    timer_stop(timer);
    search_for_orphans(timer);
}

void tier_remove_orphans_soon(struct disk_cache *disk)
{
    if (timer_remaining(&disk->tier.orphan_timer) == FOREVER)
        timer_start(&disk->tier.orphan_timer,
                    SEARCH_DELAY + DELAY_PER_FILE * disk->tier.file_count);
}

void tier_init_orphans(struct disk_cache *disk)
{
    list_init(&disk->tier.leases);
    timer_init(&disk->tier.orphan_timer, &cache_of(disk)->maintenance, search_for_orphans);
}
