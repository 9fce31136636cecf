/* Keeps the certificates of the running listeners up to date. A task looks at their files every
 * second or so, and leaves a list of them for the stats. */
#pragma once

#include "daemon/certificate_list.h"
#include "io/task.h"
#include "io/timer.h"

struct daemon;

struct certificate_watch {
    const struct config *config; /* the one that `files` is for */
    struct tls_watch *files;     /* NULL if memory ran out */
    struct timer timer;
    struct task task;
    struct certificate_list listed;
};

/* For the control thread, before the first generation is built. */
void certificates_init(struct daemon *daemon);

/* For a task, once a generation is current and before the workers get it. */
void certificates_commit(struct daemon *daemon);

/* For the control thread, once the tasks have stopped and while the workers still run. It is called
 * after a failed start too, perhaps without certificates_init. */
void certificates_finish(struct daemon *daemon);
