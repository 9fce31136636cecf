/* Finds files by a glob. That blocks, so a worker must never do it. */
#pragma once

#include <glob.h>

#include "base/slice.h"

static inline bool is_glob(const char *path)
{
    return strpbrk(path, "*?[") != NULL;
}

/* Lists what matches `pattern` below `folder`, which is empty or ends in a slash, and is not itself
 * a glob. The paths are sorted by their bytes. Returns false
 * if a folder cannot be read. The caller calls globfree in either case. */
bool glob_below(struct slice folder, const char *pattern, glob_t *found);
