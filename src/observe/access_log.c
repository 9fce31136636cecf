#include "observe/access_log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "http/mask.h"
#include "observe/entry_queue.h"

#define RING_SIZE (2 << 20)
#define BATCH_SIZE (64 << 10)
#define BATCH_DELAY_MICROSECONDS 20000
#define STOP_TIMEOUT_SECONDS 2

struct access_log {
    entry_queue queue;
    pthread_t thread;
    sem_t wake;
    atomic_bool is_asleep;
    atomic_bool is_stopping;
    _Atomic(struct log_target *) next_target;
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

static struct log_target no_target = {.fd = -1};

struct log_target *log_target_open(const struct access_log_config *config)
{
    struct log_target *target = calloc(1, sizeof *target);
    if (!target)
        return NULL;
    parameter_names *names = &target->hidden_names;
    if (ARENA_ARRAY(&target->arena, *names, config->hide.count)) {
        ARRAY_EACH (name, config->hide)
            names->items[names->count++] = arena_copy(&target->arena, slice_of(*name));
    }
    /* With O_NONBLOCK, opening a FIFO that has no reader fails instead of hanging a reload. */
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    target->fd = strcmp(config->path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                                : open(config->path, flags, 0640);
    target->format = config->format;
    if (target->fd >= 0 && !target->arena.failed)
        return target;
    int error = target->fd < 0 ? errno : ENOMEM;
    log_target_close(target);
    errno = error;
    return NULL;
}

void log_target_close(struct log_target *target)
{
    if (!target || target == &no_target)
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

void access_log_write(struct access_log *log, unsigned worker, const struct log_entry *entry)
{
    if (entry_queue_push(&log->queue, worker, entry))
        wake_writer(log);
    else
        log->dropped++;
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
        } else if (errno != EAGAIN || log->next_target || poll(&writable, 1, 100) < 0) {
            break;
        }
    }
    return bytes;
}

static void write_batch(struct access_log *log, size_t lines)
{
    if (log->is_within_line)
        write_out(log, slice_of("\n")); /* a full disk cut the last line short */
    errno = ENOMEM;
    struct slice unwritten = text_slice(&log->batch);
    if (!log->batch.failed && !log->is_within_line)
        unwritten = write_out(log, unwritten);
    bool has_failed = log->batch.failed || unwritten.length > 0;
    if (has_failed && !log->is_failing && log->target != &no_target)
        log_error("cannot write the access log: %s; dropping its lines until that passes",
                  strerror(errno));
    log->is_failing = has_failed;
    for (size_t lost = 0; lost < lines && (log->batch.failed || unwritten.length > 0); lost++) {
        slice_split(&unwritten, '\n');
        log->dropped++;
    }
    text_clear(&log->batch);
}

static void switch_target(struct access_log *log)
{
    struct log_target *next = atomic_exchange(&log->next_target, NULL);
    if (!next)
        return;
    log_target_close(log->target);
    log->target = next;
    log->formatter = (struct log_formatter){.format = next->format};
    log->is_within_line = false;
}

/* Returns whether the ring filled a whole batch, and so may have more. */
static bool drain_ring(struct access_log *log, struct ring *ring)
{
    if (log->next_target != &no_target)
        switch_target(log);
    log->formatter.wall_clock_offset = clock_wall() - clock_now();

    parameter_names hidden_names = log->target->hidden_names;
    size_t lines = 0;
    for (struct log_entry entry; log->batch.length < BATCH_SIZE && entry_queue_next(ring, &entry);
         lines++) {
        entry.target = url_mask(entry.target, hidden_names, &log->masked_target);
        entry.referer = url_mask(entry.referer, hidden_names, &log->masked_referer);
        log_entry_format(&log->formatter, &entry, &log->batch);
    }
    ring_release(ring);
    bool is_full = log->batch.length >= BATCH_SIZE;
    if (lines > 0)
        write_batch(log, lines);
    return is_full;
}

static bool has_work(const struct access_log *log)
{
    bool has_any = log->next_target || log->is_stopping;
    ARRAY_EACH (ring, log->queue)
        has_any |= !ring_is_empty(ring);
    return has_any;
}

/* Sleeps briefly so that a batch can gather. Workers need a system call to wake the writer only if
 * no entry arrived during that sleep. */
static void wait_for_work(struct access_log *log)
{
    usleep(BATCH_DELAY_MICROSECONDS);
    log->is_asleep = true;
    if (!has_work(log) || !atomic_exchange(&log->is_asleep, false))
        sem_wait(&log->wake);
}

static void *run_writer(void *argument)
{
    struct access_log *log = argument;
    for (;;) {
        bool is_last_round = log->is_stopping;
        bool is_closing = log->next_target == &no_target;
        for (bool has_more = true; has_more;) {
            has_more = false;
            ARRAY_EACH (ring, log->queue)
                has_more |= drain_ring(log, ring);
        }
        if (is_last_round)
            return NULL;
        if (is_closing)
            switch_target(log);
        wait_for_work(log);
    }
}

static void destroy(struct access_log *log)
{
    entry_queue_free(&log->queue);
    log_target_close(log->target);
    log_target_close(log->next_target);
    text_free(&log->batch);
    text_free(&log->masked_target);
    text_free(&log->masked_referer);
    sem_destroy(&log->wake);
    free(log);
}

struct access_log *access_log_start(unsigned workers)
{
    struct access_log *log = malloc(sizeof *log);
    if (!log)
        return NULL;
    *log = (struct access_log){.target = &no_target};
    sem_init(&log->wake, 0, 0);
    int error = entry_queue_init(&log->queue, workers, RING_SIZE)
                    ? pthread_create(&log->thread, NULL, run_writer, log)
                    : ENOMEM;
    if (error != 0) {
        destroy(log);
        errno = error;
        return NULL;
    }
    (void)pthread_setname_np(log->thread, "access log"); /* only a label for top */
    return log;
}

void access_log_switch(struct access_log *log, struct log_target *target)
{
    log_target_close(atomic_exchange(&log->next_target, target ? target : &no_target));
    wake_writer(log);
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
    return log ? log->dropped : 0;
}
