#include "io/job.h"

/* One lock serves all jobs, because a job may be freed as soon as the lock is released. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void run(struct loop_message *message)
{
    struct job *job = CONTAINER_OF(message, struct job, message);
    job->kind->run(job);

    pthread_mutex_lock(&lock);
    job->has_run = true;
    bool is_released = job->is_released;
    if (!is_released)
        wakeup_send(&job->done);
    pthread_mutex_unlock(&lock);
    if (is_released)
        job->kind->free(job);
}

static void tell_owner(struct wakeup *done)
{
    struct job *job = CONTAINER_OF(done, struct job, done);
    job->is_done = true;
    job->kind->on_done(job);
}

void job_init(struct job *job, const struct job_kind *kind, struct loop *owner)
{
    *job = (struct job){.kind = kind, .message.deliver = run};
    wakeup_init(&job->done, owner, tell_owner);
}

void job_start(struct job *job, struct loop *runner)
{
    loop_post(runner, &job->message);
}

void job_release(struct job *job)
{
    pthread_mutex_lock(&lock);
    job->is_released = true;
    bool has_run = job->has_run;
    pthread_mutex_unlock(&lock);
    if (has_run) {
        wakeup_cancel(&job->done);
        job->kind->free(job);
    }
}
