/* The caches of a generation, for a daemon; a model never starts them. For the control thread. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Changes nothing that traffic can see. */
bool caches_start(const struct generation *generation, struct text *errors);

/* Gives each cache the settings in force, and empties those that have left the file. */
void caches_follow(struct runtime *runtime);

/* Around an upgrade, in which the new process takes their folders. */
void caches_lend_folders(struct runtime *runtime);
void caches_take_back_folders(struct runtime *runtime);

/* No worker may be running. */
void caches_stop(struct runtime *runtime);
