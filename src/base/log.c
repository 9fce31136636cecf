#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/json.h"

#define MAX_PENDING_BYTES ((size_t)4 << 20)
#define MAX_TRACKED_REPEATS 32
#define REPEATS_SHOWN 2
#define REPEAT_WINDOW (10 * SECOND)

const char *const log_level_names[] = {"debug", "info", "warning", "error", "info"};

struct repeat {
    uint64_t hash;
    nanos ends_at; /* 0 while the slot is free */
    unsigned count;
    char message[200];
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t writer;
    struct text pending;
    bool running;
    const struct log_sink *sink;
    bool uses_sink;
    bool skips_stderr;
    _Atomic enum log_level min_level;
    atomic_bool as_json;
    _Atomic uint64_t dropped;
    struct repeat repeats[MAX_TRACKED_REPEATS];
} log_state = {
    .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .min_level = LOG_INFO};

struct timestamp timestamp_of(nanos wall_time)
{
    struct timestamp stamp = {""};
    time_t second = wall_time / SECOND;
    struct tm utc;
    size_t length = gmtime_r(&second, &utc)
                        ? strftime(stamp.string, sizeof stamp.string, "%Y-%m-%dT%H:%M:%S", &utc)
                        : 0;
    snprintf(stamp.string + length, sizeof stamp.string - length, ".%03dZ",
             (int)(wall_time % SECOND / MILLISECOND));
    return stamp;
}

/* The caller must hold the lock, for this function and the next four. */
static void add_line(enum log_level level, struct slice message)
{
    struct text *out = &log_state.pending;
    if (!log_state.running) {
        log_state.dropped++;
        return;
    }
    size_t before = out->length;
    size_t sink_start = before;
    if (log_state.as_json) {
        struct json_writer json = {.out = out};
        json_open(&json, NULL, '{');
        json_put_string(&json, "time", timestamp_of(clock_wall()).string);
        json_put_string(&json, "level", log_level_names[level]);
        json_put_slice(&json, "message", message);
        json_close(&json, '}');
    } else {
        text_printf(out, "%s %s ", timestamp_of(clock_wall()).string, log_level_names[level]);
        sink_start = out->length;
        text_add_printable(out, message);
    }
    if (log_state.uses_sink && !out->failed)
        log_state.sink->add(level, slice_from(text_slice(out), sink_start));
    text_add_string(out, "\n");

    bool is_lost = out->failed || (before >= MAX_PENDING_BYTES && !log_state.skips_stderr);
    if (is_lost || log_state.skips_stderr)
        text_truncate(out, before);
    out->failed = false;
    log_state.dropped += is_lost;
}

static void add_lines(enum log_level level, struct slice lines, size_t max)
{
    size_t count = 0;
    while (lines.length > 0) {
        struct slice line = slice_split(&lines, '\n');
        if (++count <= max)
            add_line(level, line);
    }
    if (count <= max)
        return;
    char rest[48];
    snprintf(rest, sizeof rest, "and %zu more lines", count - max);
    add_line(level, slice_of(rest));
}

/* Logs a summary for each repeat window that has ended. Returns when the next window ends. */
static nanos summarise_repeats(nanos now)
{
    nanos next = FOREVER;
    for (struct repeat *each = log_state.repeats; each < log_state.repeats + MAX_TRACKED_REPEATS;
         each++) {
        if (each->ends_at > now) {
            next = MIN(next, each->ends_at);
        } else if (each->ends_at != 0) {
            char line[sizeof each->message + 48];
            snprintf(line, sizeof line, "repeated %u more times: %s", each->count - REPEATS_SHOWN,
                     each->message);
            if (each->count > REPEATS_SHOWN)
                add_line(LOG_ERROR, slice_of(line));
            each->ends_at = 0;
        }
    }
    return next;
}

/* Counts an error, and returns whether to suppress it. A summary shows only the first line. */
static bool is_repeat(enum log_level level, struct slice message)
{
    if (level != LOG_ERROR)
        return false;
    uint64_t hash = hash_bytes(message);
    struct repeat *unused = NULL;
    for (struct repeat *each = log_state.repeats; each < log_state.repeats + MAX_TRACKED_REPEATS;
         each++) {
        if (each->ends_at != 0 && each->hash == hash)
            return ++each->count > REPEATS_SHOWN;
        unused = unused || each->ends_at != 0 ? unused : each;
    }
    if (unused) {
        *unused = (struct repeat){hash, clock_now() + REPEAT_WINDOW, 1, ""};
        struct slice first = slice_split(&message, '\n');
        snprintf(unused->message, sizeof unused->message, "%.*s", SLICE_ARGS(first));
    }
    return false;
}

static void wait_for_lines(void)
{
    for (;;) {
        nanos next = summarise_repeats(log_state.running ? clock_now() : FOREVER);
        if (!log_state.running || log_state.pending.length > 0)
            return;
        next = MIN(next, clock_now() + HOUR);
        pthread_cond_clockwait(&log_state.changed, &log_state.lock, CLOCK_MONOTONIC,
                               &(struct timespec){next / SECOND, next % SECOND});
    }
}

static void write_to_stderr(struct slice bytes)
{
    while (bytes.length > 0) {
        ssize_t written = write(STDERR_FILENO, bytes.data, bytes.length);
        struct pollfd writable = {.fd = STDERR_FILENO, .events = POLLOUT};
        if (written >= 0)
            bytes = slice_from(bytes, written);
        else if (errno != EINTR && (errno != EAGAIN || poll(&writable, 1, -1) < 0))
            return; /* there is nowhere left to report it */
    }
}

static void *run_writer(void *unused)
{
    for (bool running = true; running;) {
        pthread_mutex_lock(&log_state.lock);
        wait_for_lines();
        struct text batch = log_state.pending;
        log_state.pending = (struct text){0};
        running = log_state.running;
        pthread_mutex_unlock(&log_state.lock);

        write_to_stderr(text_slice(&batch));
        text_free(&batch);
    }
    return unused;
}

bool log_start(void)
{
    log_state.running = true;
    errno = pthread_create(&log_state.writer, NULL, run_writer, NULL);
    if (errno != 0)
        log_state.running = false;
    return errno == 0;
}

void log_configure(enum log_level min_level, bool as_json)
{
    log_state.min_level = min_level;
    log_state.as_json = as_json;
}

void log_attach_sink(const struct log_sink *sink)
{
    pthread_mutex_lock(&log_state.lock);
    log_state.sink = sink;
    pthread_mutex_unlock(&log_state.lock);
}

void log_set_outputs(bool uses_stderr, bool uses_sink)
{
    pthread_mutex_lock(&log_state.lock);
    log_state.uses_sink = uses_sink && log_state.sink;
    log_state.skips_stderr = !uses_stderr && log_state.uses_sink;
    pthread_mutex_unlock(&log_state.lock);
}

/* The sink stops first, so that stderr can still say what the sink has lost. */
static void stop_sink(void)
{
    pthread_mutex_lock(&log_state.lock);
    summarise_repeats(FOREVER);
    const struct log_sink *sink = log_state.sink;
    log_state.sink = NULL;
    log_state.uses_sink = log_state.skips_stderr = false;
    pthread_mutex_unlock(&log_state.lock);
    if (sink)
        sink->stop();
}

void log_stop(void)
{
    stop_sink();
    pthread_mutex_lock(&log_state.lock);
    summarise_repeats(FOREVER);
    log_state.running = false;
    pthread_cond_signal(&log_state.changed);
    pthread_mutex_unlock(&log_state.lock);

    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_timedjoin_np(log_state.writer, NULL, &deadline) != 0)
        pthread_detach(log_state.writer);
}

static void log_formatted(enum log_level level, bool needs_stderr, const char *format,
                          va_list arguments)
{
    if (level < log_state.min_level)
        return;
    struct text message = {0};
    text_vprintf(&message, format, arguments);

    pthread_mutex_lock(&log_state.lock);
    bool skips_stderr = log_state.skips_stderr;
    log_state.skips_stderr &= !needs_stderr;
    if (!is_repeat(level, text_slice(&message)))
        add_line(level, text_slice(&message));
    log_state.skips_stderr = skips_stderr;
    pthread_cond_signal(&log_state.changed);
    pthread_mutex_unlock(&log_state.lock);
    text_free(&message);
}

void log_line(enum log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_formatted(level, false, format, arguments);
    va_end(arguments);
}

void log_line_with_stderr(enum log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_formatted(level, true, format, arguments);
    va_end(arguments);
}

void log_lines(enum log_level level, struct slice lines, size_t max)
{
    if (level < log_state.min_level || lines.length == 0)
        return;
    pthread_mutex_lock(&log_state.lock);
    if (!is_repeat(level, lines))
        add_lines(level, lines, max);
    pthread_cond_signal(&log_state.changed);
    pthread_mutex_unlock(&log_state.lock);
}

uint64_t log_dropped_lines(void)
{
    pthread_mutex_lock(&log_state.lock);
    uint64_t dropped = log_state.dropped + (log_state.sink ? log_state.sink->count_dropped() : 0);
    pthread_mutex_unlock(&log_state.lock);
    return dropped;
}
