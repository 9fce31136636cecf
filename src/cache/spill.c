#include "cache/spill.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "cache/cache.h"

/* Detached bodies are spilled above the first fraction of the cache's size, and pause fetches above
 * the second. */
#define SPILL_DIVISOR 8
#define PAUSE_DIVISOR 4

/* A spilled chunk leaves its struct body in memory. At this many times the cache's size in the
 * file, those structs take about an eighth of the cache. */
#define MAX_FILE_TO_MEMORY 64

#define BLOCK_SIZE 4096
#define BYTES_PER_TURN (1 << 20)
#define RETRY_DELAY SECOND

/* One body's place in the file. Extents are only appended, and a freed one becomes a hole. */
struct extent {
    struct list link;
    uint64_t offset;
    uint64_t size;
};

static struct cache *owner_of(struct spill *spill)
{
    return CONTAINER_OF(spill, struct cache, spill);
}

/* A cache goes over its size when a fetch needs a chunk and nothing can be evicted. Then no
 * detached body may stay in memory. */
static bool is_overdrawn(const struct cache *cache)
{
    return cache->budget.detached > 0 && !cache_has_space(cache, 0);
}

static bool is_short_of_memory(const struct cache *cache)
{
    return cache->budget.detached > cache->size / PAUSE_DIVISOR || is_overdrawn(cache);
}

size_t spill_backlog(struct spill *spill)
{
    size_t detached = owner_of(spill)->budget.detached;
    return detached - MIN(detached, owner_of(spill)->size / SPILL_DIVISOR);
}

/* One response may take half of the file, so that one slow client leaves room for others. */
uint64_t spill_max_lag(struct spill *spill)
{
    return owner_of(spill)->size / PAUSE_DIVISOR + spill->limit / 2;
}

static void wake_thread(struct spill *spill)
{
    if (owner_of(spill)->maintenance.has_thread)
        wakeup_send(&spill->wakeup);
}

/* The caller holds the lock. */
static void wake_waiters_if_possible(struct spill *spill)
{
    if (is_short_of_memory(owner_of(spill)))
        return;
    LIST_EACH (node, &spill->waiters) {
        list_remove(node);
        wakeup_send(CONTAINER_OF(node, struct spill_waiter, link)->wakeup);
    }
}

/* The caller holds the lock. */
static void remove_detached(struct spill *spill, struct body *body)
{
    list_remove(&body->detached_link);
    body->budget->detached -= budget_cost(body->capacity);
    wake_waiters_if_possible(spill);
}

void spill_add(struct spill *spill, struct body *body)
{
    pthread_mutex_lock(&spill->lock);
    list_append(&spill->detached, &body->detached_link);
    body->budget->detached += budget_cost(body->capacity);
    pthread_mutex_unlock(&spill->lock);
    if (spill_backlog(spill) > 0)
        wake_thread(spill);
}

void spill_forget(struct spill *spill, struct body *body)
{
    pthread_mutex_lock(&spill->lock);
    if (body->extent) {
        list_append(&spill->free_extents, &body->extent->link);
        wake_thread(spill);
    } else {
        remove_detached(spill, body);
    }
    pthread_mutex_unlock(&spill->lock);
}

bool spill_must_wait(struct spill *spill, struct spill_waiter *waiter)
{
    if (!is_short_of_memory(owner_of(spill)))
        return false;
    pthread_mutex_lock(&spill->lock);
    bool must_wait = is_short_of_memory(owner_of(spill));
    if (must_wait && !list_is_linked(&waiter->link)) {
        list_append(&spill->waiters, &waiter->link);
        wake_thread(spill);
    }
    pthread_mutex_unlock(&spill->lock);
    return must_wait;
}

void spill_cancel_wait(struct spill *spill, struct spill_waiter *waiter)
{
    pthread_mutex_lock(&spill->lock);
    list_remove(&waiter->link);
    pthread_mutex_unlock(&spill->lock);
}

/* The functions from here to on_retry run on the maintenance thread. */

static const char *folder_of(struct spill *spill)
{
    const struct disk_cache *disk = &owner_of(spill)->disk;
    return disk->fd >= 0 ? disk->path : file_temporary_folder();
}

static void close_if_empty(struct spill *spill)
{
    if (spill->fd < 0 || spill->extent_count > 0)
        return;
    close(spill->fd);
    spill->fd = -1;
    spill->end = spill->used = 0;
}

/* If the file system cannot make holes, an extent stays counted until the file is closed. */
static void free_extents(struct spill *spill)
{
    struct list extents;
    list_init(&extents);
    pthread_mutex_lock(&spill->lock);
    LIST_EACH (node, &spill->free_extents) {
        list_remove(node);
        list_append(&extents, node);
    }
    pthread_mutex_unlock(&spill->lock);

    LIST_EACH (node, &extents) {
        struct extent *extent = CONTAINER_OF(node, struct extent, link);
        if (file_punch_hole(spill->fd, extent->offset, extent->size))
            spill->used -= extent->size;
        spill->extent_count--;
        free(extent);
    }
    close_if_empty(spill);
}

static void suspend_writes(struct spill *spill)
{
    log_error("cache %s: cannot write a temporary file in %s: %s; slow clients may hold up others "
              "until that is repaired",
              owner_of(spill)->record.name, folder_of(spill), strerror(errno));
    cache_count(owner_of(spill), CACHE_DISK_FAILURES, 1);
    spill->is_failing = true;
    timer_start(&spill->retry, RETRY_DELAY);
    close_if_empty(spill);
}

/* Returns NULL if the file is full or the write failed. */
static struct extent *write_body(struct spill *spill, const struct body *body)
{
    uint64_t size = roundup(MAX(1, body->length), BLOCK_SIZE);
    if (spill->used + size > spill->limit) {
        if (spill->limit > 0)
            log_error("cache %s: its temporary file is full, so slow clients may hold up others; "
                      "raise max_spill or size",
                      owner_of(spill)->record.name);
        return NULL;
    }
    struct extent *extent = malloc(sizeof *extent);
    if (extent && spill->fd < 0)
        spill->fd = file_open_unnamed(folder_of(spill));
    if (!extent || spill->fd < 0 || !file_system_has_room(spill->fd, spill->used, size) ||
        lseek(spill->fd, (off_t)spill->end, SEEK_SET) < 0 ||
        !file_write_to(spill->fd, body_slice(body))) {
        suspend_writes(spill);
        free(extent);
        return NULL;
    }
    *extent = (struct extent){.offset = spill->end, .size = size};
    spill->end += size;
    spill->used += size;
    spill->extent_count++;
    return extent;
}

/* Returns the oldest detached body with a reference, or NULL if none needs to be spilled. */
static struct body *next_to_spill(struct spill *spill)
{
    struct body *found = NULL;
    pthread_mutex_lock(&spill->lock);
    wake_waiters_if_possible(spill);
    bool is_due = spill_backlog(spill) > 0 || !list_is_empty(&spill->waiters);
    for (struct list *node = spill->detached.next; is_due && !found && node != &spill->detached;
         node = node->next) {
        struct body *body = CONTAINER_OF(node, struct body, detached_link);
        found = body_try_retain(body) ? body : NULL;
    }
    pthread_mutex_unlock(&spill->lock);
    return found;
}

/* Returns how much of the file the body took, or 0 if none was spilled. */
static uint64_t spill_one(struct spill *spill)
{
    struct body *body = next_to_spill(spill);
    struct extent *extent = body && !spill->is_failing ? write_body(spill, body) : NULL;
    uint64_t size = extent ? extent->size : 0;
    if (extent) {
        body->extent = extent;
        body_unpin(body);
        pthread_mutex_lock(&spill->lock);
        remove_detached(spill, body);
        pthread_mutex_unlock(&spill->lock);
        cache_count_freed(owner_of(spill), body_allows_zero_copy(body) ? 0 : body->capacity);
    }
    body_release(body);
    return size;
}

static void on_wakeup(struct wakeup *wakeup)
{
    struct spill *spill = CONTAINER_OF(wakeup, struct spill, wakeup);
    free_extents(spill);
    for (uint64_t written = 0, size; written < BYTES_PER_TURN; written += size) {
        size = spill_one(spill);
        if (size == 0)
            return;
    }
    wakeup_send(wakeup);
}

static void on_retry(struct timer *timer)
{
    struct spill *spill = CONTAINER_OF(timer, struct spill, retry);
    spill->is_failing = false;
    wakeup_send(&spill->wakeup);
}

struct file_part spill_place_of(const struct body *body)
{
    return (struct file_part){body->budget->spill->fd, body->extent->offset};
}

void spill_init(struct spill *spill)
{
    spill->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    spill->fd = -1;
    list_init(&spill->detached);
    list_init(&spill->free_extents);
    list_init(&spill->waiters);
    wakeup_init(&spill->wakeup, &owner_of(spill)->maintenance, on_wakeup);
    timer_init(&spill->retry, &owner_of(spill)->maintenance, on_retry);
}

void spill_configure(struct spill *spill, uint64_t max_spill)
{
    spill->limit = MIN(max_spill, (uint64_t)owner_of(spill)->size * MAX_FILE_TO_MEMORY);
    wake_thread(spill);
}

/* Every body has been freed by now, so freeing the extents closes the file. */
void spill_finish(struct spill *spill)
{
    if (spill->extent_count > 0)
        free_extents(spill);
}
