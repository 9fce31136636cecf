/* Slow work that one loop hands to another thread's loop, and hears back about when it is done.
 * Only the loop that owns the job may call these. */
#pragma once

#include "io/wakeup.h"

struct job;

struct job_kind {
    void (*run)(struct job *job);     /* does the work, on the other thread */
    void (*on_done)(struct job *job); /* tells the owner, unless it has released the job */
    void (*free)(struct job *job);    /* on either thread */
};

struct job {
    const struct job_kind *kind;
    struct loop_message message;
    struct wakeup done;
    bool is_done;     /* `run` has returned, and the owner may read its results */
    bool has_run;     /* this flag and the next are shared with the other thread, under a lock */
    bool is_released; /* the owner no longer waits */
};

/* Every job must later be both started and released, in either order. It is freed after both. */
void job_init(struct job *job, const struct job_kind *kind, struct loop *owner);
void job_start(struct job *job, struct loop *runner);

/* Ends the owner's interest in the job. Work that has not run yet still runs. */
void job_release(struct job *job);
