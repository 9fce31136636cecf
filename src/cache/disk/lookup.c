#include "cache/disk/lookup.h"

#include <stdlib.h>

#include "cache/disk/internal.h"
#include "cache/disk/read.h"
#include "cache/key.h"
#include "io/disk_pool.h"

/* A request goes to the origin if its file has not been read by the first of these times. By the
 * second it stops waiting for the load, or for the writes to catch up. */
#define READ_TIMEOUT (5 * SECOND)
#define WAIT_TIMEOUT (SECOND / 2)

/* Misses wait while unwritten objects take over this fraction of the memory for objects. */
#define BACKLOG_DIVISOR 8

/* An object is hot if it is hit this often within a period. A period ends when as many bytes have
 * been hit on disk as memory holds. So requests that are spread evenly over far more than memory
 * holds move almost nothing there. */
#define HITS_WHEN_HOT 3

/* Any object that is hit goes to memory while this fraction of memory is free. */
#define FREE_DIVISOR 8

/* The first file that is read may only tell which fields the URL varies on. */
#define MAX_READS 2

/* A request goes to the origin if this many files are waiting to be read. */
#define MAX_UNFINISHED_READS 4096

/* One read serves all the requests that want its file before it ends. */
struct object_read {
    struct job job;
    struct disk_cache *disk;
    struct found_file file;
    bool into_memory;
    bool is_hot;
    struct list link;    /* in the tier's reads */
    struct list waiters; /* both lists are under the disk's lock */
};

struct disk_wait {
    struct disk_cache *disk;
    struct wakeup *wakeup;
    struct timer timer;
    bool is_overdue;
    bool awaits_read;
    unsigned reads;

    /* Under the disk's lock. */
    struct list link;      /* in the waiters of the disk or of a read, until that wakes them */
    struct object *object; /* what the read found, or NULL */
};

/* The caller holds the disk's lock. `object` is NULL after a failure. */
static void end_read(struct object_read *read, struct object *object)
{
    list_remove(&read->link);
    read->disk->tier.read_count--;
    LIST_EACH (node, &read->waiters) {
        struct disk_wait *wait = CONTAINER_OF(node, struct disk_wait, link);
        list_remove(node);
        wait->object = object_retain(object);
        wakeup_send(wait->wakeup);
    }
}

/* A file that nobody waits for any more is not read. */
static void run_read(struct job *job)
{
    struct object_read *read = (struct object_read *)job;
    struct disk_cache *disk = read->disk;
    struct object *object = NULL;
    pthread_mutex_lock(&disk->lock);
    if (!list_is_empty(&read->waiters)) {
        pthread_mutex_unlock(&disk->lock);
        object = read_and_wait(disk, &read->file, read->into_memory);
        if (object)
            object->is_in_main_queue = read->is_hot;
        pthread_mutex_lock(&disk->lock);
    }
    end_read(read, object);
    pthread_mutex_unlock(&disk->lock);
    object_release(object);
}

static void free_read(struct job *job)
{
    struct object_read *read = (struct object_read *)job;
    open_file_release(read->file.folder);
    record_release(&cache_of(read->disk)->record);
    free(read);
}

static void on_timeout(struct timer *timer)
{
    struct disk_wait *wait = CONTAINER_OF(timer, struct disk_wait, timer);
    wait->is_overdue = true;
    wakeup_send(wait->wakeup);
}

/* Returns the reader's wait, which is new if it had none; or NULL if out of memory. */
static struct disk_wait *wait_of(struct disk_cache *disk, struct cache_reader *reader)
{
    if (reader->disk_wait)
        return reader->disk_wait;
    struct disk_wait *wait = reader->disk_wait = malloc(sizeof *wait);
    if (!wait)
        return NULL;
    *wait = (struct disk_wait){disk, &reader->wakeup, .object = NULL};
    list_init(&wait->link);
    timer_init(&wait->timer, reader->wakeup.loop, on_timeout);
    timer_start(&wait->timer, WAIT_TIMEOUT);
    return wait;
}

void disk_end_wait(struct cache_reader *reader)
{
    struct disk_wait *wait = reader->disk_wait;
    pthread_mutex_lock(&wait->disk->lock);
    list_remove(&wait->link);
    pthread_mutex_unlock(&wait->disk->lock);
    object_release(wait->object);
    timer_stop(&wait->timer);
    free(wait);
    reader->disk_wait = NULL;
}

static bool is_behind(struct disk_cache *disk)
{
    return disk_backlog(disk) > memory_for_objects(disk) / BACKLOG_DIVISOR;
}

void disk_wake_waiters(struct disk_cache *disk)
{
    pthread_mutex_lock(&disk->lock);
    if (!disk->is_loading && disk_backlog(disk) == 0)
        disk->is_slow = false;
    if (disk->tier.unlisted != 0 || !is_behind(disk)) {
        LIST_EACH (node, &disk->waiters) {
            list_remove(node);
            wakeup_send(CONTAINER_OF(node, struct disk_wait, link)->wakeup);
        }
    }
    pthread_mutex_unlock(&disk->lock);
}

/* Whether a miss should wait, because its file may yet be found, or because its response could not
 * be stored now. The caller holds the disk's lock. */
static bool must_wait(struct disk_cache *disk, const struct query *query, uint64_t key,
                      struct cache_reader *reader)
{
    struct disk_tier *tier = &disk->tier;
    unsigned subfolder = 1U << subfolder_of(key);
    bool may_be_found = tier->unlisted & subfolder || disk->is_importing;
    if (disk->is_slow || !(may_be_found || (query->may_fetch && is_behind(disk))))
        return false;
    struct disk_wait *wait = wait_of(disk, reader);
    if (!wait || wait->is_overdue) {
        disk->is_slow = wait != NULL;
        return false;
    }
    tier->awaited |= subfolder;
    if (!list_is_linked(&wait->link))
        list_append(&disk->waiters, &wait->link);
    return true;
}

/* The summary of the object that the request needs, if its URL varies on these names. */
static struct summary summary_for(const struct query *query, struct slice vary)
{
    struct text variant = {0};
    vary_describe(vary, query->request, &variant);
    struct summary summary = {.key = summary_key_of(query->key),
                              .source = query->source,
                              .vary = summary_hash_of(vary),
                              .variant = summary_hash_of(text_slice(&variant))};
    text_free(&variant);
    return summary;
}

/* An entry with other Vary names may or may not be the request's variant; only its file can say. */
static struct disk_entry *find_entry(struct disk_cache *disk, const struct summary *wanted,
                                     struct disk_lookup *found)
{
    struct disk_entry *entry = disk_index_first(&disk->tier.index, wanted->key);
    for (; entry; entry = disk_index_next(entry)) {
        if (entry->summary.source != wanted->source)
            continue;
        if (entry->summary.vary != wanted->vary || entry->summary.variant == wanted->variant)
            break;
        found->has_other_variants = true;
    }
    return entry;
}

static void count_hit(struct disk_cache *disk, struct disk_entry *entry)
{
    disk->tier.bytes_hit += entry->summary.size;
    uint8_t period = disk->tier.bytes_hit / MAX(1, cache_of(disk)->size);
    if (entry->period != period) {
        entry->period = period;
        entry->recent_hits = 0;
        entry->was_promoted = false;
    }
    entry->recent_hits = MIN(entry->recent_hits + 1, HITS_WHEN_HOT);
}

/* Whether to read the object back into memory. That is done once in a period at most, so that the
 * requests which arrive during the read do not each make a copy. */
static bool should_promote(const struct cache *cache, const struct disk_entry *entry)
{
    const struct summary *summary = &entry->summary;
    return summary->kind == KIND_WHOLE && !entry->was_promoted &&
           summary->size <= cache->max_object + HTTP_MAX_HEAD &&
           (entry->recent_hits == HITS_WHEN_HOT ||
            cache_has_space(cache, summary->size + cache->size / FREE_DIVISOR));
}

/* Describes the read of an entry's file. The caller holds the disk's lock. A file that is read only
 * to learn its Vary names has not been hit. */
static void plan_read(struct disk_cache *disk, struct disk_entry *entry,
                      const struct summary *wanted, struct object_read *read)
{
    bool is_hit =
        entry->summary.vary == wanted->vary || entry->summary.vary == summary_hash_of(slice_of(""));
    if (is_hit)
        count_hit(disk, entry);
    read->disk = disk;
    read->file = (struct found_file){open_file_retain(disk->tier.folder), entry->summary,
                                     disk_entry_name(entry), entry->verified_as, disk->clock};
    read->is_hot = entry->recent_hits == HITS_WHEN_HOT;
    read->into_memory = is_hit && should_promote(cache_of(disk), entry);
    entry->was_promoted |= read->into_memory;
}

static struct list *reads_like(const struct object_read *read)
{
    struct disk_tier *tier = &read->disk->tier;
    return &tier->reads[read->file.summary.number % LENGTH_OF(tier->reads)];
}

/* Returns the unfinished read of the plan's file, or NULL. The caller holds the disk's lock. */
static struct object_read *find_read(const struct object_read *plan)
{
    LIST_EACH (node, reads_like(plan)) {
        struct object_read *read = CONTAINER_OF(node, struct object_read, link);
        if (read->file.summary.number == plan->file.summary.number)
            return read;
    }
    return NULL;
}

/* Returns a read that is not started yet, or NULL. The caller holds the disk's lock. */
static struct object_read *add_read(const struct object_read *plan)
{
    struct disk_tier *tier = &plan->disk->tier;
    struct object_read *read =
        tier->read_count < MAX_UNFINISHED_READS ? malloc(sizeof *read) : NULL;
    if (!read)
        return NULL;
    *read = *plan;
    open_file_retain(read->file.folder);
    record_hold(&cache_of(read->disk)->record);
    list_init(&read->waiters);
    list_append(reads_like(read), &read->link);
    tier->read_count++;
    return read;
}

static void start_read(struct object_read *read)
{
    static const struct job_kind kind = {.run = run_read, .free = free_read};
    job_init(&read->job, &kind, NULL);
    job_release(&read->job);
    if (disk_pool_start(&read->job))
        return;
    pthread_mutex_lock(&read->disk->lock);
    end_read(read, NULL);
    pthread_mutex_unlock(&read->disk->lock);
    free_read(&read->job);
}

/* Has the reader wait for a read of the plan's file, or returns false. */
static bool await_read(const struct object_read *plan, struct cache_reader *reader)
{
    struct disk_cache *disk = plan->disk;
    struct disk_wait *wait = wait_of(disk, reader);
    if (!wait || wait->reads++ >= MAX_READS)
        return false;

    pthread_mutex_lock(&disk->lock);
    struct object_read *joined = find_read(plan);
    struct object_read *added = joined ? NULL : add_read(plan);
    wait->awaits_read = joined || added;
    list_remove(&wait->link);
    if (wait->awaits_read)
        list_append(&(joined ? joined : added)->waiters, &wait->link);
    pthread_mutex_unlock(&disk->lock);

    if (added)
        start_read(added);
    wait->is_overdue = false;
    timer_start(&wait->timer, READ_TIMEOUT);
    return wait->awaits_read;
}

/* Opens the file that is the request's if its URL varies on these names, or starts to. */
static void open_file_for(struct disk_cache *disk, const struct query *query, struct slice vary,
                          struct cache_reader *reader, struct disk_lookup *found)
{
    struct summary wanted = summary_for(query, vary);
    struct object_read plan;
    pthread_mutex_lock(&disk->lock);
    struct disk_entry *entry = find_entry(disk, &wanted, found);
    if (entry)
        plan_read(disk, entry, &wanted, &plan);
    else
        found->is_pending = must_wait(disk, query, wanted.key, reader);
    pthread_mutex_unlock(&disk->lock);
    if (!entry)
        return;

    found->object = plan.into_memory ? NULL : read_without_waiting(disk, &plan.file);
    found->is_checked = found->object != NULL;
    found->is_pending = !found->object && await_read(&plan, reader);
    open_file_release(plan.file.folder);
}

static void take_read(struct disk_wait *wait, struct disk_lookup *found)
{
    struct cache *cache = cache_of(wait->disk);
    pthread_mutex_lock(&wait->disk->lock);
    wait->awaits_read = list_is_linked(&wait->link);
    found->object = wait->object;
    wait->object = NULL;
    pthread_mutex_unlock(&wait->disk->lock);

    found->is_pending = wait->awaits_read && !wait->is_overdue;
    if (wait->awaits_read && wait->is_overdue) {
        log_error("cache %s: a file was not read in time; the origin is asked instead",
                  cache->record.name);
        cache_count(cache, CACHE_DISK_FAILURES, 1);
    }
}

static bool is_for(const struct object *object, const struct query *query)
{
    return object_has_key(object, query->hash, query->key) && object->source == query->source &&
           object_suits(object, query->request);
}

/* Nearly every URL that varies does so on Accept-Encoding alone, so that is the first guess. */
struct disk_lookup disk_look_up(struct disk_cache *disk, const struct query *query,
                                struct cache_reader *reader)
{
    struct disk_lookup found = {0};
    if (reader->disk_wait && reader->disk_wait->awaits_read)
        take_read(reader->disk_wait, &found);
    else
        open_file_for(disk, query,
                      query->vary.length > 0 ? query->vary : slice_of("accept-encoding"), reader,
                      &found);

    for (int reads = 1; found.object && !is_for(found.object, query); reads++) {
        struct object *other = found.object;
        found = (struct disk_lookup){.has_other_variants = true};
        if (reads < MAX_READS)
            open_file_for(disk, query, object_text(other, TEXT_VARY), reader, &found);
        object_release(other);
    }
    if (found.object) /* its head counts against the cache's size too */
        cache_make_space(cache_of(disk), 0);
    found.is_for_memory = found.object && !object_belongs_on_disk(found.object);
    return found;
}
