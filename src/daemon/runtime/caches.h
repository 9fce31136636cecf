/* The caches of a generation, for a daemon; a model never starts them. For the control thread. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Changes nothing that traffic can see. */
bool caches_start(const struct generation *generation, struct text *errors);

/* Gives each cache the settings in force, and empties those that have left the file. */
void caches_apply_config(struct runtime *runtime);

/* Around an upgrade, in which the new process takes their folders. */
void caches_release_folders(struct runtime *runtime);
void caches_reacquire_folders(struct runtime *runtime);

/* No worker may be running. */
void caches_stop(struct runtime *runtime);
