#include "daemon/state_file.h"

#include <stdlib.h>

#include "base/log.h"

#define SAVE_INTERVAL (10 * SECOND)
#define EXIT_TIMEOUT (14 * SECOND)
#define MIN_SAVED_PERIOD MINUTE

/* One write in progress, and its thread. The writer shares only limiters with the daemon, and holds
 * references to them, so the daemon can exit while the disk hangs. */
struct state_writer {
    pthread_t thread;
    struct wakeup *on_written;
    struct text path;
    struct state_entries entries;
    struct saved_state saved;
    bool with_accounts;
    bool is_written;
    struct text reason;  /* why the write failed */
    atomic_bool is_over; /* set by the thread when it is done, or by the daemon when it gives up */
};

static void free_writer(struct state_writer *writer)
{
    state_entries_free(&writer->entries);
    state_entries_free(&writer->saved.entries);
    text_free(&writer->path);
    text_free(&writer->reason);
    free(writer);
}

static void *run_writer(void *argument)
{
    struct state_writer *writer = argument;
    writer->is_written =
        state_file_update(writer->path.data, &writer->saved, &writer->entries,
                          writer->with_accounts, limit_time(clock_now()), &writer->reason);
    if (atomic_exchange(&writer->is_over, true))
        free_writer(writer);
    else
        wakeup_send(writer->on_written);
    return NULL;
}

/* Returns NULL if this process has no state file to write. */
static const char *path_of(const struct state_file *file)
{
    const struct generation *current = file->runtime->current;
    return current && !file->is_owned_elsewhere ? current->config->state_file : NULL;
}

/* `error` is NULL if the write worked. Only the first of a run of failures is logged. */
static void report_outcome(struct state_file *file, const char *path, const char *error)
{
    if (error && !file->is_failing)
        log_error("cannot write the state file %s: %s", path, error);
    if (!error && file->is_failing)
        log_info("the state file %s is written again", path);
    file->is_failing = error != NULL;
}

static bool start_writer(struct state_file *file, const char *path)
{
    struct state_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return false;
    writer->on_written = &file->on_written;
    writer->with_accounts = file->are_accounts_due;
    writer->saved = file->saved;
    text_add_string(&writer->path, path);
    if (!state_entries_init(&writer->entries, file->runtime, MIN_SAVED_PERIOD) ||
        writer->path.failed || pthread_create(&writer->thread, NULL, run_writer, writer) != 0) {
        writer->saved = (struct saved_state){0};
        free_writer(writer);
        return false;
    }
    file->saved = (struct saved_state){0};
    file->writer = writer;
    return true;
}

static void start_if_due(struct state_file *file)
{
    if (file->writer || !file->is_save_due)
        return;
    const char *path = path_of(file);
    if (!path) {
        state_entries_free(&file->saved.entries);
        file->saved = (struct saved_state){0};
    } else if (!start_writer(file, path)) {
        report_outcome(file, path, "out of memory or threads");
    }
    file->is_save_due = file->are_accounts_due = false;
}

/* Takes the result of a writer whose thread has been joined, and starts the next write if one is
 * due. */
static void collect_writer(struct state_file *file)
{
    struct state_writer *writer = file->writer;
    file->writer = NULL;
    file->saved = writer->saved;
    writer->saved = (struct saved_state){0};
    report_outcome(file, writer->path.data,
                   writer->is_written ? NULL : text_string(&writer->reason));
    free_writer(writer);
    start_if_due(file);
}

/* A thread that has set `is_over` only sends this wakeup and returns, so the join is immediate. */
static void on_written(struct wakeup *wakeup)
{
    struct state_file *file = CONTAINER_OF(wakeup, struct state_file, on_written);
    if (file->writer && file->writer->is_over && pthread_join(file->writer->thread, NULL) == 0)
        collect_writer(file);
}

static void wait_for_writers(struct state_file *file, nanos timeout)
{
    nanos end = clock_wall() + timeout;
    struct timespec deadline = {end / SECOND, end % SECOND};
    while (file->writer && pthread_timedjoin_np(file->writer->thread, NULL, &deadline) == 0)
        collect_writer(file);
}

static void request_save(struct state_file *file, bool with_accounts)
{
    file->is_save_due = true;
    file->are_accounts_due |= with_accounts;
    start_if_due(file);
    if (file->timer.due_at == FOREVER && path_of(file))
        timer_start(&file->timer, SAVE_INTERVAL);
}

static void on_timer(struct timer *timer)
{
    request_save(CONTAINER_OF(timer, struct state_file, timer), true);
}

void state_file_save(struct state_file *file)
{
    request_save(file, false);
}

void state_file_save_unless_failing(struct state_file *file)
{
    if (!file->is_failing)
        request_save(file, false);
}

bool state_file_is_writing(struct state_file *file)
{
    wait_for_writers(file, 0);
    return file->writer != NULL;
}

void state_file_init(struct state_file *file, const struct runtime *runtime, struct loop *loop)
{
    *file = (struct state_file){.runtime = runtime};
    timer_init(&file->timer, loop, on_timer);
    wakeup_init(&file->on_written, loop, on_written);
}

void state_file_finish(struct state_file *file)
{
    if (!file->runtime)
        return;
    request_save(file, true);
    wait_for_writers(file, EXIT_TIMEOUT);
    file->is_save_due = false;
    if (file->writer) {
        pthread_t thread = file->writer->thread;
        if (!atomic_exchange(&file->writer->is_over, true))
            pthread_detach(thread);
        else if (pthread_join(thread, NULL) == 0)
            collect_writer(file);
    }
    wakeup_cancel(&file->on_written);
    timer_stop(&file->timer);
    state_entries_free(&file->saved.entries);
}
