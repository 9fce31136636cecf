/* The caches of a generation, for a daemon; a model never starts them. These may wait
 * for the disk, so a task unlocks around them. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Changes nothing that traffic can see. */
bool caches_start(const struct generation *generation, struct text *errors);

/* Gives each cache the settings of `next`, and empties those that have left the file. */
void caches_apply_config(struct runtime *runtime, const struct generation *next);

/* Around an upgrade, in which the new process takes their folders. */
void caches_release_folders(struct runtime *runtime);
void caches_reacquire_folders(struct runtime *runtime);

/* No worker may be running. */
void caches_stop(struct runtime *runtime);
