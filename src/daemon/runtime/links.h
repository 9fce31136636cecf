/* The link tables of a generation, for a daemon; a model never opens them. These wait for the
 * disk, so a task unlocks around them. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Changes nothing that traffic can see. */
bool links_open(const struct generation *generation, struct text *errors);

/* Around an upgrade, in which the new process takes their files. */
void links_release_files(struct runtime *runtime);
void links_reacquire_files(struct runtime *runtime);
