#include "io/file_watch.h"

#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/file_stamp.h"
#include "io/disk_pool.h"
#include "io/timer.h"

#define LOOK_INTERVAL SECOND

/* While `is_looking`, the disk thread has all the fields from `seen` on. */
struct file_watch {
    struct job job;
    struct timer timer;
    file_watch_callback *on_change;
    void *owner;
    bool is_looking;
    bool is_stopped;

    uint64_t seen; /* the file's stamp at the last look */
    uint64_t read; /* its stamp when it was last read */
    struct digest known;
    int error;
    bool has_news;
    struct text content;
    size_t max_size;
    char path[];
};

static void look(struct job *job)
{
    struct file_watch *watch = CONTAINER_OF(job, struct file_watch, job);
    uint64_t before = watch->seen;
    watch->seen = file_stamp(watch->path);
    if (watch->seen == 0 || watch->seen != before || watch->seen == watch->read)
        return;

    int error = file_read(watch->path, watch->max_size, &watch->content) ? 0 : errno;
    if (file_stamp(watch->path) != watch->seen)
        return;
    struct digest digest = error == 0 ? digest_of(text_slice(&watch->content)) : watch->known;
    watch->has_news = error != watch->error || memcmp(&digest, &watch->known, sizeof digest) != 0;
    watch->known = digest;
    watch->error = error;
    watch->read = error == 0 || error == EFBIG ? watch->seen : 0;
}

static void free_if_stopped(struct job *job)
{
    struct file_watch *watch = CONTAINER_OF(job, struct file_watch, job);
    text_free(&watch->content);
    if (watch->is_stopped)
        free(watch);
}

static void report(struct job *job)
{
    struct file_watch *watch = CONTAINER_OF(job, struct file_watch, job);
    if (watch->has_news)
        watch->on_change(watch->owner, text_slice(&watch->content), watch->error);
    watch->has_news = watch->is_looking = false;
    job_release(job);
    timer_start(&watch->timer, LOOK_INTERVAL);
}

static void on_timer(struct timer *timer)
{
    static const struct job_kind kind = {look, report, free_if_stopped};
    struct file_watch *watch = CONTAINER_OF(timer, struct file_watch, timer);
    job_init(&watch->job, &kind, timer->loop);
    watch->is_looking = disk_pool_start(&watch->job);
    if (!watch->is_looking)
        timer_start(timer, LOOK_INTERVAL);
}

struct file_watch *file_watch_start(struct loop *loop, const char *path, size_t max_size,
                                    struct digest known, file_watch_callback *on_change,
                                    void *owner)
{
    size_t path_size = strlen(path) + 1;
    struct file_watch *watch = calloc(1, sizeof *watch + path_size);
    if (!watch)
        return NULL;
    watch->on_change = on_change;
    watch->owner = owner;
    watch->known = known;
    watch->max_size = max_size;
    memcpy(watch->path, path, path_size);
    timer_init(&watch->timer, loop, on_timer);
    timer_start(&watch->timer, LOOK_INTERVAL);
    return watch;
}

void file_watch_stop(struct file_watch *watch)
{
    if (!watch)
        return;
    timer_stop(&watch->timer);
    watch->is_stopped = true;
    if (watch->is_looking)
        job_release(&watch->job);
    else
        free(watch);
}
