#include "proxy/files/file_cache.h"

#include <stdlib.h>

#include "io/disk_pool.h"
#include "proxy/files/contents.h"

#define MAX_PENDING 4096
#define MAX_MEMORY (32 << 20)
#define MAX_OPEN_FILES 256

/* The kernel's caches may not know of a change on a network file system, so an answer serves only
 * this long. It is kept as long again, to tell its successor whether the file is popular. */
#define LIFETIME SECOND

/* An answer is confirmed for each request, unless its name is busy: within a second, this many
 * requests for it came in the same turn of the loop as another. It is then confirmed once in each
 * interval, and serves briefly even if it cannot be. A client that waits for each response before
 * its next request never makes a name busy. */
#define BUSY_OVERLAPS 100
#define BUSY_CHECK_INTERVAL MILLISECOND
#define BUSY_UNCONFIRMED_LIFETIME (100 * MILLISECOND)

/* A file that has been sent whole this often in one lifetime is loaded, if it is small enough. */
#define POPULAR_SENDS 4
#define MAX_POPULAR_SIZE (4 << 20)

struct file_cache {
    struct worker_context *worker;
    struct table by_key;
    struct list pending;
    struct list answered; /* oldest first */
    struct timer expiry;
    size_t pending_count;
    size_t memory;     /* of every entry that is alive, in the cache or not */
    size_t open_files; /* the same, for the descriptors that are reserved */
};

/* The requests for one name, which an entry takes over from the one that it replaces. */
struct demand {
    unsigned overlaps;
    nanos since;
    nanos latest;
};

struct file_entry {
    struct job job;
    struct file_lookup lookup;
    struct file_cache *cache;
    struct list link; /* in `pending` or `answered`, while the entry is in the cache */
    struct list waiters;
    unsigned users; /* the cache is one */
    struct demand demand;
    unsigned sends;
    bool has_reserved_fd;
    size_t memory;
    nanos answered_at;
    nanos checked_at;
    struct slice key;
    char key_bytes[];
};

static struct conn_cap *descriptors_of(const struct file_cache *cache)
{
    return cache->worker->upstream.descriptors;
}

static void charge(struct file_entry *entry, size_t loaded_size)
{
    entry->cache->memory -= entry->memory;
    entry->memory = sizeof *entry + entry->key.length + contents_cost(loaded_size);
    entry->cache->memory += entry->memory;
}

static void release(struct file_entry *entry)
{
    struct file_cache *cache = entry->cache;
    if (--entry->users > 0)
        return;
    cache->memory -= entry->memory;
    if (entry->has_reserved_fd) {
        cache->open_files--;
        conn_cap_release_fd(descriptors_of(cache));
    }
    job_release(&entry->job);
}

static void forget(struct file_entry *entry)
{
    table_remove(&entry->cache->by_key, entry->key);
    list_remove(&entry->link);
    release(entry);
}

static void forget_all(struct list *entries)
{
    LIST_EACH (node, entries)
        forget(CONTAINER_OF(node, struct file_entry, link));
}

static void on_expiry(struct timer *timer)
{
    struct file_cache *cache = CONTAINER_OF(timer, struct file_cache, expiry);
    LIST_EACH (node, &cache->answered) {
        struct file_entry *entry = CONTAINER_OF(node, struct file_entry, link);
        if (worker_now(cache->worker) - entry->answered_at < 2 * LIFETIME) {
            timer_start(timer, LIFETIME / 4);
            return;
        }
        forget(entry);
    }
}

static bool reserve_fd(struct file_entry *entry)
{
    entry->has_reserved_fd = conn_cap_reserve_fd(descriptors_of(entry->cache));
    entry->cache->open_files += entry->has_reserved_fd;
    return entry->has_reserved_fd;
}

static bool try_to_keep(struct file_entry *entry)
{
    struct file_cache *cache = entry->cache;
    const struct file_lookup *lookup = &entry->lookup;
    bool can_be_confirmed = lookup->error == 0 || lookup->status == FILE_IS_MISSING;
    if (!can_be_confirmed || file_lookup_is_racy(lookup))
        return false;
    LIST_EACH (oldest, &cache->answered) {
        if (cache->memory <= MAX_MEMORY)
            break;
        forget(CONTAINER_OF(oldest, struct file_entry, link));
    }
    return cache->memory <= MAX_MEMORY &&
           (!lookup->file || (cache->open_files < MAX_OPEN_FILES && reserve_fd(entry)));
}

static void on_answer(struct job *job)
{
    struct file_entry *entry = CONTAINER_OF(job, struct file_entry, job);
    struct file_cache *cache = entry->cache;
    cache->pending_count--;
    entry->users++;
    entry->answered_at = worker_now(cache->worker);
    charge(entry, entry->lookup.bytes ? file_lookup_version(&entry->lookup)->size : 0);
    if (try_to_keep(entry)) {
        if (list_is_empty(&cache->answered))
            timer_start(&cache->expiry, 2 * LIFETIME);
        list_remove(&entry->link);
        list_append(&cache->answered, &entry->link);
    } else {
        forget(entry);
    }

    while (!list_is_empty(&entry->waiters)) {
        struct file_ref *ref = CONTAINER_OF(entry->waiters.next, struct file_ref, waiting_link);
        list_remove(&ref->waiting_link);
        ref->on_ready(ref->owner);
    }
    release(entry);
}

static void run_lookup(struct job *job)
{
    file_lookup_run(&CONTAINER_OF(job, struct file_entry, job)->lookup);
}

static void free_entry(struct job *job)
{
    struct file_entry *entry = CONTAINER_OF(job, struct file_entry, job);
    file_lookup_free(&entry->lookup);
    free(entry);
}

/* The root and the name come first, each with its NUL, so that the lookup can use them. The secret
 * keeps a client from choosing names that collide in the table. */
static bool write_key(struct text *key, const struct worker_context *worker, struct slice root,
                      struct slice name, bool seeks_twins)
{
    text_clear(key);
    text_add(key, root);
    text_add(key, (struct slice){"", 1});
    text_add(key, name);
    text_add(key, (struct slice){seeks_twins ? "\0+" : "\0-", 2});
    text_add(key, (struct slice){(const char *)&worker->hash_secret, sizeof worker->hash_secret});
    return !key->failed;
}

static struct file_entry *start_lookup(struct file_cache *cache, struct slice key, bool seeks_twins,
                                       size_t popular_size)
{
    static const struct job_kind kind = {run_lookup, on_answer, free_entry};
    struct file_entry *entry =
        cache->pending_count < MAX_PENDING ? malloc(sizeof *entry + key.length) : NULL;
    if (!entry)
        return NULL;
    *entry = (struct file_entry){.cache = cache, .users = 1, .key = {entry->key_bytes, key.length}};
    memcpy(entry->key_bytes, key.data, key.length);
    entry->lookup = (struct file_lookup){.root = entry->key_bytes,
                                         .name = entry->key_bytes + strlen(entry->key_bytes) + 1,
                                         .seeks_twins = seeks_twins,
                                         .max_loaded = MAX(popular_size, SMALL_FILE_SIZE)};
    list_init(&entry->waiters);
    job_init(&entry->job, &kind, worker_loop(cache->worker));
    if (!table_put(&cache->by_key, entry->key, entry) || !disk_pool_start(&entry->job)) {
        table_remove(&cache->by_key, entry->key);
        free(entry);
        return NULL;
    }
    charge(entry, popular_size);
    list_append(&cache->pending, &entry->link);
    cache->pending_count++;
    return entry;
}

/* The size of the file, if it is worth loading and there is memory for it. Otherwise 0. */
static size_t size_if_popular(const struct file_entry *entry)
{
    uint64_t size = file_lookup_version(&entry->lookup)->size;
    if (entry->sends < POPULAR_SENDS || size > MAX_POPULAR_SIZE)
        return 0;
    size_t others = entry->cache->memory - (entry->users == 1 ? entry->memory : 0);
    return others + contents_cost(size) <= MAX_MEMORY / 4 * 3 ? size : 0;
}

static bool can_serve(struct file_entry *entry, nanos now)
{
    if (!entry->job.is_done)
        return true;
    if (now - entry->answered_at >= LIFETIME || (entry->lookup.file && size_if_popular(entry) > 0))
        return false;
    bool is_busy = entry->demand.overlaps > BUSY_OVERLAPS;
    if (is_busy && now - entry->checked_at < BUSY_CHECK_INTERVAL)
        return true;
    entry->checked_at = now;
    enum lookup_check check = file_lookup_check(&entry->lookup);
    return check == LOOKUP_IS_CURRENT || (check == LOOKUP_IS_UNCONFIRMED && is_busy &&
                                          now - entry->answered_at < BUSY_UNCONFIRMED_LIFETIME);
}

static struct file_cache *create_cache(struct worker_context *worker)
{
    struct file_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->worker = worker;
    list_init(&cache->pending);
    list_init(&cache->answered);
    timer_init(&cache->expiry, worker_loop(worker), on_expiry);
    return cache;
}

static struct file_entry *find_or_start(struct file_cache *cache, struct slice key,
                                        bool seeks_twins)
{
    nanos now = worker_now(cache->worker);
    struct file_entry *entry = table_get(&cache->by_key, key);
    struct demand demand = {.since = now, .latest = now};
    size_t popular_size = 0;
    if (entry) {
        if (now - entry->demand.since < SECOND) {
            demand.overlaps = entry->demand.overlaps + (now == entry->demand.latest);
            demand.since = entry->demand.since;
        }
        entry->demand = demand;
        if (can_serve(entry, now))
            return entry;
        popular_size = size_if_popular(entry);
        forget(entry);
    }
    entry = start_lookup(cache, key, seeks_twins, popular_size);
    if (entry)
        entry->demand = demand;
    return entry;
}

bool file_cache_get(struct worker_context *worker, struct file_ref *ref, struct slice root,
                    struct slice name, bool seeks_twins)
{
    if (!worker->files)
        worker->files = create_cache(worker);
    if (!worker->files || !write_key(&worker->scratch, worker, root, name, seeks_twins))
        return false;
    ref->entry = find_or_start(worker->files, text_slice(&worker->scratch), seeks_twins);
    if (!ref->entry)
        return false;
    ref->entry->users++;
    list_init(&ref->waiting_link);
    if (!ref->entry->job.is_done)
        list_append(&ref->entry->waiters, &ref->waiting_link);
    return true;
}

const struct file_lookup *file_ref_lookup(const struct file_ref *ref)
{
    return ref->entry->job.is_done ? &ref->entry->lookup : NULL;
}

bool file_ref_begin_sending(struct file_ref *ref, struct session *session, bool is_whole)
{
    struct file_entry *entry = ref->entry;
    entry->sends += is_whole;
    if (!entry->lookup.file || entry->has_reserved_fd)
        return true;
    if (!session_take_spare(session))
        return reserve_fd(entry);
    ref->spare_lender = session;
    return true;
}

void file_ref_move(struct file_ref *to, struct file_ref *from)
{
    file_ref_release(to);
    to->entry = from->entry;
    list_init(&to->waiting_link);
    from->entry = NULL;
}

void file_ref_release(struct file_ref *ref)
{
    if (!ref->entry)
        return;
    if (ref->spare_lender)
        session_return_spare(ref->spare_lender);
    list_remove(&ref->waiting_link);
    release(ref->entry);
    ref->entry = NULL;
    ref->spare_lender = NULL;
}

void file_cache_clear(struct file_cache *cache)
{
    if (cache)
        forget_all(&cache->answered);
}

void file_cache_free(struct file_cache *cache)
{
    if (!cache)
        return;
    forget_all(&cache->answered);
    forget_all(&cache->pending);
    timer_stop(&cache->expiry);
    table_free(&cache->by_key);
    free(cache);
}
