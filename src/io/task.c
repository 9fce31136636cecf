#include "io/task.h"

#include <poll.h>

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue; /* a signal interrupted the wait */
}

/* Runs on the owner's thread, and blocks that thread until the task unlocks. */
static void grant_lock(struct loop_message *message)
{
    struct task_queue *queue = CONTAINER_OF(message, struct task_queue, lock_request);
    sem_post(&queue->locked);
    wait_for(&queue->unlocked);
    loop_refresh_time(queue->owner);
}

void task_lock(struct task_queue *queue)
{
    if (queue->running) {
        loop_post(queue->owner, &queue->lock_request);
        wait_for(&queue->locked);
    }
    loop_refresh_time(queue->owner);
}

void task_unlock(struct task_queue *queue)
{
    if (queue->running)
        sem_post(&queue->unlocked);
}

void task_yield(struct task_queue *queue)
{
    task_unlock(queue);
    (void)poll(NULL, 0, 1); /* a failure only shortens the pause */
    task_lock(queue);
}

static void run_task(struct job *job)
{
    struct task_queue *queue = CONTAINER_OF(job, struct task_queue, job);
    task_lock(queue);
    queue->running->run(queue->running);
    task_unlock(queue);
}

static void start_next(struct task_queue *queue);

static void finish_task(struct job *job)
{
    struct task_queue *queue = CONTAINER_OF(job, struct task_queue, job);
    job_release(job);
    if (queue->running->on_done)
        queue->running->on_done(queue->running);
    queue->running = NULL;
    start_next(queue);
}

/* The job is part of the queue, and serves every task. */
static void keep_job(struct job *job UNUSED)
{
}

static void start_next(struct task_queue *queue)
{
    static const struct job_kind kind = {run_task, finish_task, keep_job};
    if (list_is_empty(&queue->waiting)) {
        queue->owner->stopping |= queue->is_closed;
        return;
    }
    queue->running = CONTAINER_OF(queue->waiting.next, struct task, link);
    list_remove(&queue->running->link);
    job_init(&queue->job, &kind, queue->owner);
    job_start(&queue->job, &queue->runner);
}

void task_init(struct task *task, void (*run)(struct task *), void (*on_done)(struct task *))
{
    *task = (struct task){.run = run, .on_done = on_done};
    list_init(&task->link);
}

bool task_submit(struct task_queue *queue, struct task *task)
{
    if (queue->is_closed)
        return false;
    if (!list_is_linked(&task->link))
        list_append(&queue->waiting, &task->link);
    if (!queue->running)
        start_next(queue);
    return true;
}

bool task_queue_start(struct task_queue *queue, struct loop *owner)
{
    queue->owner = owner;
    queue->lock_request.deliver = grant_lock;
    list_init(&queue->waiting);
    return sem_init(&queue->locked, 0, 0) == 0 && sem_init(&queue->unlocked, 0, 0) == 0 &&
           loop_init(&queue->runner) && loop_start_thread(&queue->runner, "tasks");
}

void task_queue_stop(struct task_queue *queue)
{
    queue->is_closed = true;
    while (queue->running) {
        queue->owner->stopping = false;
        loop_run(queue->owner);
    }
    loop_stop_thread(&queue->runner);
    loop_finish(&queue->runner);
}
