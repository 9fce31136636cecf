#include "observe/access_log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "http/mask.h"
#include "observe/entry_queue.h"
#include "observe/log_line.h"
#include "observe/syslog_sender.h"

#define RING_SIZE (2 << 20)
#define BATCH_SIZE (64 << 10)
#define BATCH_DELAY_MICROSECONDS 20000
#define STOP_TIMEOUT_SECONDS 2
#define CLOCK_CHECK_INTERVAL (100 * MILLISECOND)
#define NOT_STARTED SIZE_MAX

/* A burst of datagrams would overflow the receive buffer of a syslog server. */
#define SYSLOG_BATCH_DELAY_MICROSECONDS 2000

/* Each worker has a ring of each kind, and uses one at a time. */
enum ring_kind {
    RING_OF_ENTRIES,
    RING_OF_LINES,
    RING_KIND_COUNT,
};

struct queued_line {
    size_t length;
    char bytes[];
};

/* Used only by its worker. */
struct worker_log {
    alignas(CACHE_LINE) const struct log_template *template; /* NULL if the writer formats */
    struct log_line_writer line_writer;
    nanos clock_checked_at;
};

struct access_log {
    entry_queue queues[RING_KIND_COUNT];
    ARRAY_OF(struct worker_log) workers;
    _Atomic(struct syslog_sender *) syslog; /* NULL until a target first needs it */
    pthread_t thread;
    sem_t wake;
    atomic_bool is_asleep;
    atomic_bool is_stopping;
    struct log_target *newest_target;
    _Atomic uint64_t dropped;
    _Atomic uint64_t bytes_written;

    /* Used only by the writer thread. */
    struct log_target *target;
    struct log_formatter formatter;
    struct text batch;
    struct text masked_target;
    struct text masked_referer;
    bool is_failing;
    bool is_within_line;
};

static size_t ring_count(const struct access_log *log)
{
    return log->workers.count * RING_KIND_COUNT;
}

static size_t ring_index(size_t worker, enum ring_kind kind)
{
    return worker * RING_KIND_COUNT + kind;
}

struct log_target *log_target_open(struct access_log *log, const struct access_log_config *config)
{
    bool uses_syslog = config->syslog.section.is_present;
    if (uses_syslog && log->syslog == NULL)
        log->syslog = syslog_sender_start("the access log");
    if (uses_syslog && log->syslog == NULL)
        return NULL;
    if (config->template)
        tzset(); /* reads the time zone's file now, so that no worker has to */
    struct log_target *target =
        calloc(1, sizeof *target + ring_count(log) * sizeof *target->starts);
    if (!target)
        return NULL;
    parameter_names *names = &target->hidden_names;
    if (ARENA_ARRAY(&target->arena, *names, config->hide.count)) {
        ARRAY_EACH (name, config->hide)
            names->items[names->count++] = arena_copy(&target->arena, slice_of(*name));
    }
    /* With O_NONBLOCK, opening a FIFO that has no reader fails instead of hanging a reload. */
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    target->fd = !config->path                    ? -1
                 : strcmp(config->path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                                  : open(config->path, flags, 0640);
    int error = config->path && target->fd < 0 ? errno : target->arena.failed ? ENOMEM : 0;
    target->format = config->format;
    target->uses_syslog = uses_syslog;
    if (uses_syslog)
        target->syslog = syslog_target_of(&config->syslog);
    if (error == 0)
        return target;
    log_target_close(target);
    errno = error;
    return NULL;
}

void log_target_close(struct log_target *target)
{
    if (!target)
        return;
    if (target->fd >= 0)
        close(target->fd);
    arena_free(&target->arena);
    free(target);
}

static void wake_writer(struct access_log *log)
{
    if (log->is_asleep && atomic_exchange(&log->is_asleep, false))
        sem_post(&log->wake);
}

void access_log_configure_worker(struct access_log *log, unsigned worker,
                                 const struct access_log_config *config)
{
    struct worker_log *own = &log->workers.items[worker];
    own->template = config->compiled;
    for (enum ring_kind kind = 0; kind < RING_KIND_COUNT; kind++)
        log->newest_target->starts[ring_index(worker, kind)] =
            log->queues[kind].items[worker].written;
}

static bool push_line(struct access_log *log, unsigned worker, const struct log_entry *entry)
{
    struct worker_log *own = &log->workers.items[worker];
    nanos now = entry->numbers.started_at + entry->numbers.until_end;
    if (own->clock_checked_at == 0 || now - own->clock_checked_at >= CLOCK_CHECK_INTERVAL) {
        own->line_writer.formatter.wall_clock_offset = clock_wall() - clock_now();
        own->clock_checked_at = now;
    }
    struct slice line = log_line_write(&own->line_writer, own->template, entry);
    struct ring *ring = &log->queues[RING_OF_LINES].items[worker];
    struct queued_line *queued =
        line.length > 0 ? ring_reserve(ring, sizeof *queued + line.length) : NULL;
    if (!queued)
        return false;
    queued->length = line.length;
    memcpy(queued->bytes, line.data, line.length);
    ring_publish(ring);
    return true;
}

void access_log_write(struct access_log *log, unsigned worker, const struct log_entry *entry)
{
    if (log->workers.items[worker].template
            ? push_line(log, worker, entry)
            : entry_queue_push(&log->queues[RING_OF_ENTRIES], worker, entry))
        wake_writer(log);
    else
        log->dropped++;
}

static bool is_same_file(const struct log_target *a, const struct log_target *b)
{
    struct stat first;
    struct stat second;
    return a->fd >= 0 && b->fd >= 0 && fstat(a->fd, &first) == 0 && fstat(b->fd, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* Whether a later target is another file, which a full pipe must not hold up. */
static bool is_replaced(const struct log_target *target)
{
    const struct log_target *later = target->next;
    while (later && is_same_file(target, later))
        later = later->next;
    return later != NULL;
}

/* Returns the bytes that could not be written. If there are any, errno says why. */
static struct slice write_out(struct access_log *log, struct slice bytes)
{
    struct pollfd writable = {.fd = log->target->fd, .events = POLLOUT};
    while (bytes.length > 0) {
        ssize_t written = write(writable.fd, bytes.data, bytes.length);
        if (written > 0) {
            log->is_within_line = bytes.data[written - 1] != '\n';
            log->bytes_written += written;
            bytes = slice_from(bytes, written);
        } else if (errno != EAGAIN || is_replaced(log->target) || poll(&writable, 1, 100) < 0) {
            break;
        }
    }
    return bytes;
}

static void write_to_file(struct access_log *log, size_t lines)
{
    if (log->is_within_line)
        write_out(log, slice_of("\n")); /* a full disk cut the last line short */
    errno = ENOMEM;
    struct slice unwritten = text_slice(&log->batch);
    if (!log->batch.failed && !log->is_within_line)
        unwritten = write_out(log, unwritten);
    bool has_failed = log->batch.failed || unwritten.length > 0;
    if (has_failed && !log->is_failing)
        log_error("cannot write the access log: %s; dropping its lines until that passes",
                  strerror(errno));
    log->is_failing = has_failed;
    for (size_t lost = 0; lost < lines && (log->batch.failed || unwritten.length > 0); lost++) {
        slice_split(&unwritten, '\n');
        log->dropped++;
    }
}

static void write_batch(struct access_log *log, size_t lines)
{
    bool is_for_syslog = log->target->uses_syslog && !log->batch.failed;
    if (is_for_syslog)
        syslog_sender_add(log->syslog, LOG_INFO, text_slice(&log->batch));
    if (log->target->fd >= 0)
        write_to_file(log, lines);
    else if (!is_for_syslog)
        log->dropped += lines;
    text_clear(&log->batch);
}

/* The ring is not empty. */
static void add_next_record(struct access_log *log, struct ring *ring, enum ring_kind kind)
{
    if (kind == RING_OF_LINES) {
        const struct queued_line *line = ring_next(ring);
        text_add(&log->batch, (struct slice){line->bytes, line->length});
        return;
    }
    struct log_entry entry;
    if (!entry_queue_next(ring, &entry))
        return;
    entry.target = url_mask(entry.target, log->target->hidden_names, &log->masked_target);
    entry.referer = url_mask(entry.referer, log->target->hidden_names, &log->masked_referer);
    log_entry_format(&log->formatter, &entry, &log->batch);
}

/* Writes one batch of what the ring holds for the present target. Returns whether the batch was
 * full, so that the ring may have more. */
static bool drain_ring(struct access_log *log, size_t worker, enum ring_kind kind)
{
    /* The next start is read second, since the worker sets it before it adds anything behind it. */
    struct ring *ring = &log->queues[kind].items[worker];
    size_t end = ring->written;
    const struct log_target *next = log->target->next;
    size_t next_start = next ? next->starts[ring_index(worker, kind)] : NOT_STARTED;
    end = MIN(end, next_start);
    if (ring->read_cursor >= end)
        return false;

    log->formatter.wall_clock_offset = clock_wall() - clock_now();
    size_t lines = 0;
    for (; log->batch.length < BATCH_SIZE && ring->read_cursor < end; lines++)
        add_next_record(log, ring, kind);
    ring_release(ring);
    bool is_full = log->batch.length >= BATCH_SIZE;
    write_batch(log, lines);
    return is_full;
}

/* Whether there is a next target, and every worker has moved on to it. */
static bool is_switch_due(const struct access_log *log)
{
    const struct log_target *next = log->target->next;
    for (size_t i = 0; next && i < ring_count(log); i++) {
        if (next->starts[i] == NOT_STARTED)
            return false;
    }
    return next != NULL;
}

/* The old target gets the records that were made for it, unless it fails to take them. */
static void switch_target(struct access_log *log)
{
    for (size_t worker = 0; worker < log->workers.count; worker++) {
        for (enum ring_kind kind = 0; kind < RING_KIND_COUNT; kind++) {
            while (!log->is_failing && drain_ring(log, worker, kind))
                continue;
        }
    }
    struct log_target *next = log->target->next;
    log->is_within_line &= is_same_file(log->target, next);
    log_target_close(log->target);
    log->target = next;
    log->formatter = (struct log_formatter){.format = next->format};
    log->is_failing &= next->fd >= 0;
    if (next->uses_syslog)
        syslog_sender_switch(log->syslog, &next->syslog);
}

static bool has_work(const struct access_log *log)
{
    bool has_any = log->target->next || log->is_stopping;
    for (enum ring_kind kind = 0; kind < RING_KIND_COUNT; kind++) {
        ARRAY_EACH (ring, log->queues[kind])
            has_any |= !ring_is_empty(ring);
    }
    return has_any;
}

/* Sleeps briefly so that a batch can gather. Workers need a system call to wake the writer only if
 * no entry arrived during that sleep. */
static void wait_for_work(struct access_log *log)
{
    usleep(log->target->uses_syslog ? SYSLOG_BATCH_DELAY_MICROSECONDS : BATCH_DELAY_MICROSECONDS);
    log->is_asleep = true;
    if (!has_work(log) || !atomic_exchange(&log->is_asleep, false))
        sem_wait(&log->wake);
}

static void *run_writer(void *argument)
{
    struct access_log *log = argument;
    for (;;) {
        bool is_last_round = log->is_stopping;
        for (bool has_more = true; has_more;) {
            has_more = false;
            for (size_t worker = 0; worker < log->workers.count; worker++) {
                while (is_switch_due(log))
                    switch_target(log);
                has_more |= drain_ring(log, worker, RING_OF_ENTRIES);
                has_more |= drain_ring(log, worker, RING_OF_LINES);
            }
        }
        if (is_last_round)
            return NULL;
        wait_for_work(log);
    }
}

static void destroy(struct access_log *log)
{
    syslog_sender_stop(log->syslog);
    for (enum ring_kind kind = 0; kind < RING_KIND_COUNT; kind++)
        entry_queue_free(&log->queues[kind]);
    ARRAY_EACH (worker, log->workers)
        log_line_writer_free(&worker->line_writer);
    free(log->workers.items);
    while (log->target) {
        struct log_target *next = log->target->next;
        log_target_close(log->target);
        log->target = next;
    }
    text_free(&log->batch);
    text_free(&log->masked_target);
    text_free(&log->masked_referer);
    sem_destroy(&log->wake);
    free(log);
}

static bool allocate_buffers(struct access_log *log, unsigned workers)
{
    log->workers.items = aligned_alloc(CACHE_LINE, workers * sizeof *log->workers.items);
    while (log->workers.items && log->workers.count < workers)
        log->workers.items[log->workers.count++] = (struct worker_log){0};
    log->target = log->newest_target = log_target_open(log, &(struct access_log_config){0});
    return log->workers.items && log->target &&
           entry_queue_init(&log->queues[RING_OF_ENTRIES], workers, RING_SIZE) &&
           entry_queue_init(&log->queues[RING_OF_LINES], workers, RING_SIZE);
}

struct access_log *access_log_start(unsigned workers)
{
    struct access_log *log = malloc(sizeof *log);
    if (!log)
        return NULL;
    *log = (struct access_log){0};
    sem_init(&log->wake, 0, 0);
    int error = allocate_buffers(log, workers) ? pthread_create(&log->thread, NULL, run_writer, log)
                                               : ENOMEM;
    if (error != 0) {
        destroy(log);
        errno = error;
        return NULL;
    }
    (void)pthread_setname_np(log->thread, "access log"); /* only a label for top */
    return log;
}

static void append_target(struct access_log *log, struct log_target *target, size_t start)
{
    for (size_t i = 0; i < ring_count(log); i++)
        target->starts[i] = start;
    log->newest_target->next = target;
    log->newest_target = target;
    wake_writer(log);
}

void access_log_switch(struct access_log *log, struct log_target *target)
{
    append_target(log, target, NOT_STARTED);
}

void access_log_reopen(struct access_log *log, struct log_target *target)
{
    append_target(log, target, 0);
}

void access_log_stop(struct access_log *log)
{
    if (!log)
        return;
    log->is_stopping = true;
    wake_writer(log);
    for (uint64_t before = UINT64_MAX; before != log->bytes_written;) {
        before = log->bytes_written;
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += STOP_TIMEOUT_SECONDS;
        if (pthread_timedjoin_np(log->thread, NULL, &deadline) == 0) {
            destroy(log);
            return;
        }
    }
    log_error("the access log is stuck; its last lines are lost");
    pthread_detach(log->thread);
}

uint64_t access_log_dropped(const struct access_log *log)
{
    return log ? log->dropped + syslog_sender_dropped(log->syslog) : 0;
}
