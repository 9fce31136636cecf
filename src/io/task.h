/* Tasks are the commands that take time. A queue runs them as jobs on a thread of its own, one at a
 * time and in order, so each can be written as plain blocking code.
 *
 * A task starts and ends holding the queue's lock. The loop that owns the queue stands still while
 * the lock is held, so the task may then use whatever belongs to that loop's thread. The task must
 * unlock around anything slow. While unlocked, it may still read what only tasks change. */
#pragma once

#include <semaphore.h>

#include "base/list.h"
#include "io/job.h"

struct task {
    struct list link;
    void (*run)(struct task *task);     /* on the queue's thread */
    void (*on_done)(struct task *task); /* on the owner's thread; may be NULL, or free the task */
};

struct task_queue {
    struct loop *owner;
    struct loop runner;
    struct list waiting;
    struct task *running;
    struct job job;
    struct loop_message lock_request;
    sem_t locked;
    sem_t unlocked;
    bool is_closed;
};

/* These are for the owner's thread. `queue` must be zeroed. Call task_queue_stop even if
 * task_queue_start fails. */
bool task_queue_start(struct task_queue *queue, struct loop *owner);

/* Takes no more tasks, and runs the owner's loop until those in the queue are done. */
void task_queue_stop(struct task_queue *queue);

void task_init(struct task *task, void (*run)(struct task *), void (*on_done)(struct task *));

/* A task that is already waiting keeps its place, and one that is running will run again. Returns
 * false if the queue is stopping. */
bool task_submit(struct task_queue *queue, struct task *task);

/* These are for the running task. The owner's thread may call them before its loop has started, and
 * then there is no lock to take. */
void task_unlock(struct task_queue *queue);
void task_lock(struct task_queue *queue);

/* Unlocks for a millisecond, for a task that polls. */
void task_yield(struct task_queue *queue);
