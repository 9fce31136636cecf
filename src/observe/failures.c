#include "observe/failures.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/hash.h"

#define STEP (5 * SECOND)
#define STEPS FAILURE_STEPS
#define STEPS_PER_MINUTE (MINUTE / STEP)

#define ENTRIES_PER_KIND 32
#define KINDS_PER_CLASS 16
#define CLASSES 4

/* A row of a flooded kind stands out once it has this many failures. */
#define MIN_COUNT_IN_FLOOD 10

/* Counts for each step of the last five minutes, in a ring. */
struct window {
    nanos latest_at;
    uint32_t steps[STEPS];
};

struct entry {
    struct failure failure;
    struct window window;
    char texts[];
};

/* When a kind is full, a new entry replaces the lightest and inherits its weight. So an entry that
 * keeps failing gains a place, however late it starts. This is the Space-Saving algorithm. */
struct kind {
    uint64_t id;
    nanos latest_at;
    nanos aged_at;
    struct slot {
        uint64_t hash;
        uint64_t weight;
        struct entry *entry; /* NULL if the slot is free */
    } slots[ENTRIES_PER_KIND];
};

struct failure_log {
    pthread_mutex_t lock;
    struct kind *kinds[CLASSES * KINDS_PER_CLASS];
    struct window other;
};

static bool is_expired(nanos latest_at, nanos now)
{
    return now / STEP - latest_at / STEP >= STEPS;
}

static void window_advance(struct window *window, nanos now)
{
    for (nanos step = MAX(window->latest_at / STEP, now / STEP - STEPS) + 1; step <= now / STEP;
         step++)
        window->steps[step % STEPS] = 0;
    window->latest_at = MAX(window->latest_at, now);
}

static void window_add(struct window *window, nanos now)
{
    window_advance(window, now);
    window->steps[now / STEP % STEPS]++;
}

static void window_merge(struct window *window, const struct window *more)
{
    window_advance(window, more->latest_at);
    for (nanos step = MAX(0, window->latest_at / STEP - STEPS + 1); step <= more->latest_at / STEP;
         step++)
        window->steps[step % STEPS] += more->steps[step % STEPS];
}

static struct failure_counts window_read(const struct window *window, nanos now)
{
    struct failure_counts counts = {0};
    nanos last = MAX(now, window->latest_at) / STEP;
    for (nanos step = MAX(0, last - STEPS + 1); step <= window->latest_at / STEP; step++) {
        counts.all += window->steps[step % STEPS];
        counts.last_minute += last - step < STEPS_PER_MINUTE ? window->steps[step % STEPS] : 0;
    }
    counts.latest_at = counts.all > 0 ? window->latest_at : 0;
    return counts;
}

void failure_counts_add(struct failure_counts *counts, const struct failure_counts *more)
{
    counts->all += more->all;
    counts->last_minute += more->last_minute;
    counts->latest_at = MAX(counts->latest_at, more->latest_at);
}

static bool is_client_fault(const struct failure *failure)
{
    return failure->status / 100 == 4 || failure->reason == ABORTED_CLIENT_LEFT;
}

/* A backend may send hundreds of statuses. They leave room for the proxy's own failures, and what a
 * client can bring about leaves room for the rest. */
static size_t class_of(const struct failure *failure)
{
    return 2 * is_client_fault(failure) + end_reason_is_completed(failure->reason);
}

static uint64_t kind_of(const struct failure *failure)
{
    return (uint64_t)failure->status << 32 | failure->grpc_status << 16 | failure->reason;
}

static uint64_t hash_of(const struct failure *failure)
{
    uint64_t hash = hash_pair(failure->route_id, kind_of(failure));
    return hash_seeded(failure->limit,
                       hash_seeded(failure->backend, hash_seeded(failure->pool, hash)));
}

static void free_kind(struct kind **kind)
{
    for (size_t i = 0; *kind && i < ENTRIES_PER_KIND; i++)
        free((*kind)->slots[i].entry);
    free(*kind);
    *kind = NULL;
}

bool failure_logs_init(struct failure_logs *logs, unsigned workers)
{
    logs->items = calloc(workers, sizeof *logs->items);
    logs->count = logs->items ? workers : 0;
    return logs->items != NULL;
}

void failure_logs_free(struct failure_logs *logs)
{
    ARRAY_EACH (each, *logs) {
        struct failure_log *log = *each;
        if (!log)
            continue;
        for (size_t i = 0; i < LENGTH_OF(log->kinds); i++)
            free_kind(&log->kinds[i]);
        pthread_mutex_destroy(&log->lock);
        free(log);
    }
    free((void *)logs->items);
    *logs = (struct failure_logs){0};
}

/* Returns NULL if there is no room for another kind. */
static struct kind *find_kind(struct failure_log *log, const struct failure *failure, nanos now)
{
    struct kind **first = &log->kinds[class_of(failure) * KINDS_PER_CLASS];
    struct kind **unused = NULL;
    for (struct kind **kind = first; kind < first + KINDS_PER_CLASS; kind++) {
        if (*kind && (*kind)->id == kind_of(failure))
            return *kind;
        if (!unused && (!*kind || is_expired((*kind)->latest_at, now)))
            unused = kind;
    }
    if (!unused)
        return NULL;
    free_kind(unused);
    *unused = calloc(1, sizeof **unused);
    if (*unused)
        (*unused)->id = kind_of(failure);
    return *unused;
}

/* Weights halve each minute, so that what has stopped failing makes way. */
static struct slot *lightest_slot(struct kind *kind, nanos now)
{
    nanos minutes = now / MINUTE - kind->aged_at / MINUTE;
    kind->aged_at = MAX(kind->aged_at, now);
    struct slot *lightest = kind->slots;
    for (struct slot *slot = kind->slots; slot < kind->slots + ENTRIES_PER_KIND; slot++) {
        if (minutes > 0 && slot->entry)
            slot->weight = is_expired(slot->entry->window.latest_at, now)
                               ? 0
                               : slot->weight >> MIN(minutes, 63);
        if (slot->weight < lightest->weight || (!slot->entry && lightest->entry))
            lightest = slot;
    }
    return lightest;
}

static struct entry *create_entry(const struct failure *failure)
{
    struct entry *entry = calloc(1, sizeof *entry + failure->pool.length + failure->backend.length +
                                        failure->limit.length);
    if (!entry)
        return NULL;
    entry->failure = *failure;
    struct slice *texts[] = {&entry->failure.pool, &entry->failure.backend, &entry->failure.limit};
    char *next = entry->texts;
    for (size_t i = 0; i < LENGTH_OF(texts); next += texts[i++]->length) {
        if (texts[i]->length > 0)
            texts[i]->data = memcpy(next, texts[i]->data, texts[i]->length);
        else
            texts[i]->data = "";
    }
    return entry;
}

/* Returns NULL when memory runs out. */
static struct slot *find_slot(struct failure_log *log, struct kind *kind,
                              const struct failure *failure, nanos now)
{
    uint64_t hash = hash_of(failure);
    for (struct slot *slot = kind->slots; slot < kind->slots + ENTRIES_PER_KIND; slot++) {
        if (slot->hash == hash && slot->entry)
            return slot;
    }
    struct entry *entry = create_entry(failure);
    if (!entry)
        return NULL;
    struct slot *slot = lightest_slot(kind, now);
    if (slot->entry)
        window_merge(&log->other, &slot->entry->window);
    free(slot->entry);
    entry->window.latest_at = now;
    slot->entry = entry;
    slot->hash = hash;
    return slot;
}

/* Returns NULL when memory runs out. */
static struct failure_log *log_of(struct failure_logs *logs, unsigned worker)
{
    struct failure_log *log = LOAD_RELAXED(logs->items[worker]);
    if (!log && (log = malloc(sizeof *log))) {
        *log = (struct failure_log){.lock = PTHREAD_MUTEX_INITIALIZER};
        logs->items[worker] = log;
    }
    return log;
}

/* Makes room for `count` such failures, and returns the window to count them in. */
static struct window *window_for(struct failure_log *log, const struct failure *failure,
                                 uint64_t count, nanos now)
{
    struct kind *kind = failure ? find_kind(log, failure, now) : NULL;
    struct slot *slot = kind ? find_slot(log, kind, failure, now) : NULL;
    if (!slot)
        return &log->other;
    kind->latest_at = MAX(kind->latest_at, now);
    slot->weight += count;
    return &slot->entry->window;
}

void failure_logs_add(struct failure_logs *logs, unsigned worker, const struct failure *failure,
                      nanos now)
{
    struct failure_log *log = log_of(logs, worker);
    if (!log)
        return;
    pthread_mutex_lock(&log->lock);
    window_add(window_for(log, failure, 1, now), now);
    pthread_mutex_unlock(&log->lock);
}

/* The place in a window's ring of the step that is so many before the latest. */
static size_t ring_index(nanos latest_at, size_t back)
{
    return (latest_at / STEP + STEPS - back) % STEPS;
}

/* Returns false if the window counts nothing now. */
static bool window_to_steps(const struct window *window, nanos now, struct failure_steps *steps)
{
    steps->latest_at = window->latest_at;
    for (size_t back = 0; back < STEPS; back++)
        steps->counts[back] = window->steps[ring_index(window->latest_at, back)];
    return window_read(window, now).all > 0;
}

void failure_logs_each(const struct failure_logs *logs, nanos now,
                       void (*visit)(unsigned worker, const struct failure *failure,
                                     const struct failure_steps *steps, void *context),
                       void *context)
{
    for (unsigned worker = 0; worker < logs->count; worker++) {
        struct failure_log *log = logs->items[worker];
        if (!log)
            continue;
        struct failure_steps steps;
        pthread_mutex_lock(&log->lock);
        for (struct kind **kind = log->kinds; kind < log->kinds + LENGTH_OF(log->kinds); kind++) {
            for (size_t i = 0; *kind && i < ENTRIES_PER_KIND; i++) {
                const struct entry *entry = (*kind)->slots[i].entry;
                if (entry && window_to_steps(&entry->window, now, &steps))
                    visit(worker, &entry->failure, &steps, context);
            }
        }
        if (window_to_steps(&log->other, now, &steps))
            visit(worker, NULL, &steps, context);
        pthread_mutex_unlock(&log->lock);
    }
}

void failure_logs_restore(struct failure_logs *logs, unsigned worker, const struct failure *failure,
                          const struct failure_steps *steps)
{
    struct failure_log *log = log_of(logs, worker);
    if (!log)
        return;
    struct window window = {.latest_at = steps->latest_at};
    for (size_t back = 0; back < STEPS; back++)
        window.steps[ring_index(window.latest_at, back)] = steps->counts[back];
    uint64_t count = window_read(&window, window.latest_at).all;
    pthread_mutex_lock(&log->lock);
    window_merge(window_for(log, failure, count, window.latest_at), &window);
    pthread_mutex_unlock(&log->lock);
}

static void gather(struct failure_report *report, const char *listener, const struct slot *slot,
                   struct arena *arena, nanos now)
{
    struct failure_counts counts = window_read(&slot->entry->window, now);
    if (counts.all == 0)
        return;
    struct failure_row *row =
        table_get(&report->by_hash, (struct slice){(const char *)&slot->hash, sizeof slot->hash});
    if (row) {
        failure_counts_add(&row->counts, &counts);
        return;
    }

    struct failure failure = slot->entry->failure;
    failure.pool = ARENA_JOIN(arena, failure.pool);
    failure.backend = ARENA_JOIN(arena, failure.backend);
    failure.limit = ARENA_JOIN(arena, failure.limit);
    row = arena_take(arena, sizeof *row);
    if (!row)
        return;
    *row = (struct failure_row){.listener = listener,
                                .failure = failure,
                                .counts = counts,
                                .hash = slot->hash,
                                .kind = hash_seeded(slice_of(listener), kind_of(&failure)),
                                .next = report->gathered};
    if (table_put(&report->by_hash, (struct slice){(const char *)&row->hash, sizeof row->hash},
                  row))
        report->gathered = row;
    else
        arena->failed = true;
}

void failure_report_add(struct failure_report *report, const char *listener,
                        const struct failure_logs *logs, struct arena *arena, nanos now)
{
    ARRAY_EACH (each, *logs) {
        struct failure_log *log = *each;
        if (!log)
            continue;
        pthread_mutex_lock(&log->lock);
        for (struct kind **kind = log->kinds; kind < log->kinds + LENGTH_OF(log->kinds); kind++) {
            if (*kind && is_expired((*kind)->latest_at, now))
                free_kind(kind);
            for (size_t i = 0; *kind && i < ENTRIES_PER_KIND; i++) {
                if ((*kind)->slots[i].entry)
                    gather(report, listener, &(*kind)->slots[i], arena, now);
            }
        }
        struct failure_counts other = window_read(&log->other, now);
        pthread_mutex_unlock(&log->lock);
        failure_counts_add(&report->other, &other);
    }
}

static const struct failure_row *row_at(const void *item)
{
    return *(struct failure_row *const *)item;
}

static int by_count(const void *first, const void *second)
{
    int order = COMPARE(row_at(second)->counts.all, row_at(first)->counts.all);
    return order != 0 ? order : COMPARE(row_at(first)->hash, row_at(second)->hash);
}

static int by_kind(const void *first, const void *second)
{
    int order = COMPARE(row_at(first)->kind, row_at(second)->kind);
    return order != 0 ? order : by_count(first, second);
}

static int by_rank(const void *first, const void *second)
{
    int order = COMPARE(row_at(first)->rank, row_at(second)->rank);
    if (order == 0)
        order =
            is_client_fault(&row_at(first)->failure) - is_client_fault(&row_at(second)->failure);
    return order != 0 ? order : by_count(first, second);
}

static void rank_within_kinds(struct failure_row **rows, size_t count)
{
    qsort(rows, count, sizeof(struct failure_row *), by_kind);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && rows[end]->kind == rows[first]->kind)
            end++;
        for (size_t i = first; i < end; i++) {
            rows[i]->rank = i - first;
            rows[i]->stands_out =
                end - first < ENTRIES_PER_KIND || rows[i]->counts.all >= MIN_COUNT_IN_FLOOD;
        }
    }
}

void failure_report_finish(struct failure_report *report, struct arena *arena)
{
    size_t count = report->by_hash.count;
    table_free(&report->by_hash);
    struct failure_row **rows = arena_allocate(arena, count, sizeof(struct failure_row *));
    if (!rows)
        return;
    struct failure_row **next = rows;
    for (struct failure_row *row = report->gathered; row; row = row->next)
        *next++ = row;

    rank_within_kinds(rows, count);
    qsort(rows, count, sizeof(struct failure_row *), by_rank);
    for (size_t i = 0; i < count; i++) {
        rows[i]->rank = i;
        if (i >= MAX_FAILURE_ROWS)
            failure_counts_add(&report->other, &rows[i]->counts);
    }
    report->rows.items = rows;
    report->rows.count = MIN(count, MAX_FAILURE_ROWS);
    qsort(rows, report->rows.count, sizeof(struct failure_row *), by_count);
}
