/* The rules for the paths at which the daemon writes: no two settings share one, none is a file
 * that the configuration reads, and no other file is where a socket goes. */
#pragma once

#include "config/setting.h"

void verify_paths(struct reader *reader, const struct config *config);
