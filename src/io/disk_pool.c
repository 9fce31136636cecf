#include "io/disk_pool.h"

#include <errno.h>

/* A thread that waits for one slow file leaves the others to serve the rest. */
#define MAX_THREADS 32
#define IDLE_SECONDS 10

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static struct loop_message *first, **last = &first;
static unsigned queued, threads, idle_threads;

/* Call this with the lock held. Returns NULL if there has been no work for IDLE_SECONDS. */
static struct loop_message *take_work(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += IDLE_SECONDS;
    int error = 0;
    idle_threads++;
    while (!first && error != ETIMEDOUT)
        error = pthread_cond_clockwait(&has_work, &lock, CLOCK_MONOTONIC, &deadline);
    idle_threads--;

    struct loop_message *work = first;
    if (!work)
        return NULL;
    queued--;
    first = work->next;
    if (!first)
        last = &first;
    return work;
}

static void *serve(void *unused)
{
    (void)pthread_setname_np(pthread_self(), "disk"); /* only a label for top */
    pthread_mutex_lock(&lock);
    for (struct loop_message *work; (work = take_work());) {
        pthread_mutex_unlock(&lock);
        work->deliver(work);
        pthread_mutex_lock(&lock);
    }
    threads--;
    pthread_mutex_unlock(&lock);
    return unused;
}

bool disk_pool_start(struct job *job)
{
    pthread_mutex_lock(&lock);
    pthread_t thread;
    if (queued >= idle_threads && threads < MAX_THREADS &&
        pthread_create(&thread, NULL, serve, NULL) == 0) {
        pthread_detach(thread);
        threads++;
    }
    bool has_thread = threads > 0;
    if (has_thread) {
        job->message.next = NULL;
        *last = &job->message;
        last = &job->message.next;
        queued++;
        pthread_cond_signal(&has_work);
    }
    pthread_mutex_unlock(&lock);
    return has_thread;
}

void disk_pool_run_detached(struct job *job, const struct job_kind *kind)
{
    job_init(job, kind, NULL);
    job_release(job);
    if (!disk_pool_start(job)) {
        kind->run(job);
        kind->free(job);
    }
}
