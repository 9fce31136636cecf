#include "daemon/state_file.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/log.h"
#include "daemon/runtime/state.h"

#define SAVE_INTERVAL (10 * SECOND)
#define WRITE_TIMEOUT_SECONDS 2

struct job {
    struct text path;
    struct text state;
    bool is_quiet; /* about a failure, since the last one was told */
};

/* Returns NULL if it failed. */
static void *write_out(void *argument)
{
    static char success;
    struct job *job = argument;
    struct text reason = {0};
    bool is_written = state_file_write(job->path.data, text_slice(&job->state), &reason);
    if (!is_written && !job->is_quiet)
        log_error("cannot write the state file %s: %s", job->path.data, text_string(&reason));
    if (is_written && job->is_quiet)
        log_info("the state file %s is written again", job->path.data);
    text_free(&reason);
    text_free(&job->path);
    text_free(&job->state);
    free(job);
    return is_written ? &success : NULL;
}

static bool is_idle(struct state_file *file, time_t timeout_seconds)
{
    struct timespec deadline = {clock_wall() / SECOND + timeout_seconds, clock_wall() % SECOND};
    void *result;
    if (file->has_writer && pthread_timedjoin_np(file->writer, &result, &deadline) == 0) {
        file->has_writer = false;
        file->is_failing = !result;
        file->saved_hash = result ? file->saved_hash : 0;
    }
    return !file->has_writer;
}

bool state_file_is_writing(struct state_file *file)
{
    return !is_idle(file, 0);
}

static void begin_writing(struct state_file *file, const char *path)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return;
    job->is_quiet = file->is_failing;
    text_add_string(&job->path, path);
    state_write(file->runtime, STATE_FOR_RESTART, clock_now(), &job->state);
    state_add_checksum(&job->state);
    uint64_t hash = hash_seeded(text_slice(&job->state), hash_bytes(slice_of(path)));
    file->has_writer = !job->path.failed && !job->state.failed && hash != file->saved_hash &&
                       pthread_create(&file->writer, NULL, write_out, job) == 0;
    if (file->has_writer) {
        file->saved_hash = hash;
        return;
    }
    text_free(&job->path);
    text_free(&job->state);
    free(job);
}

void state_file_save(struct state_file *file, bool waits)
{
    const char *path = file->runtime->current ? file->runtime->current->config->state_file : NULL;
    time_t timeout_seconds = waits ? WRITE_TIMEOUT_SECONDS : 0;
    if (!path || file->is_owned_elsewhere)
        return;
    bool can_begin = is_idle(file, timeout_seconds);
    if (can_begin)
        begin_writing(file, path);
    is_idle(file, timeout_seconds);
    timer_start(&file->timer, can_begin ? SAVE_INTERVAL : SECOND);
}

static void on_timer(struct timer *timer)
{
    state_file_save(CONTAINER_OF(timer, struct state_file, timer), false);
}

void state_file_init(struct state_file *file, const struct runtime *runtime, struct loop *loop)
{
    *file = (struct state_file){.runtime = runtime};
    timer_init(&file->timer, loop, on_timer);
}

void state_file_finish(struct state_file *file)
{
    if (!file->runtime)
        return;
    state_file_save(file, true);
    if (!is_idle(file, 5 * WRITE_TIMEOUT_SECONDS))
        pthread_detach(file->writer);
}
