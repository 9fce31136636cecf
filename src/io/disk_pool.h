/* The threads that read and write files for requests, so that a slow disk blocks no worker. They
 * are started as they are needed, and end after a while without work. Any thread may call this. */
#pragma once

#include "io/job.h"

/* Like job_start, on whichever thread is free, so two jobs may run in either order. Returns false
 * if no thread can be had. The job has then not been started, and the caller frees it. */
bool disk_pool_start(struct job *job);

/* Runs and then frees a job that nobody waits for, such as the closing of a file. It needs no
 * job_init. If no thread can be had, the caller's thread does the work. */
void disk_pool_run_detached(struct job *job, const struct job_kind *kind);
