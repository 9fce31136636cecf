/* Checks the paths that the daemon writes to: no two settings share a path, none is a file that the
 * configuration reads, and no other file is where a socket goes. Runs on the loading thread. */
#pragma once

#include "config/setting.h"

void verify_paths(struct reader *reader, const struct config *config);
