/* Opens and closes a generation's link tables. Only the daemon does so. These functions wait for
 * the disk, so a task unlocks around them. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Opens each table that is not open yet. Traffic sees no change. */
bool links_open(const struct generation *generation, struct text *errors);

/* Release the tables' files before an upgrade, and take them back if it fails. */
void links_release_files(struct runtime *runtime);
void links_reacquire_files(struct runtime *runtime);
