/* Starts, configures and stops a generation's caches. Only the daemon does so; offline commands
 * never start a cache. These functions may wait for the disk, so a task unlocks around them. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Starts each cache's thread. Traffic sees no change. */
bool caches_start(const struct generation *generation, struct text *errors);

/* Gives each cache its settings from `next`, and empties the caches that `next` does not have. */
void caches_apply_config(struct runtime *runtime, const struct generation *next);

/* Release the caches' folders before an upgrade, and take them back if it fails. */
void caches_release_folders(struct runtime *runtime);
void caches_reacquire_folders(struct runtime *runtime);

/* No worker may be running. */
void caches_stop(struct runtime *runtime);
