/* Keeps the certificates of the running listeners up to date. A disk thread looks at their files
 * every second or so, so a hung file system holds up nothing else. It leaves a list of them for the
 * stats. */
#pragma once

#include "base/list.h"
#include "daemon/certificate_list.h"
#include "io/timer.h"

struct daemon;

struct certificate_watch {
    struct config *config;   /* a reference to the one that `files` is for */
    struct tls_watch *files; /* NULL while a look has them, or if memory ran out */
    struct list looks;       /* under way: one at most, and any that a reload has overtaken */
    struct timer timer;
    struct certificate_list listed;
};

/* For the control thread, before the first generation is built. */
void certificates_init(struct daemon *daemon);

/* For a task, once a generation is current and before the workers get it. */
void certificates_commit(struct daemon *daemon);

/* For the control thread, once the tasks have stopped and while the workers still run. It is called
 * after a failed start too, perhaps without certificates_init. */
void certificates_finish(struct daemon *daemon);
