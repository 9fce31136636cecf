/* Reads a line of a file's problems, as problems_flush writes it. Any thread. */
#pragma once

#include "base/slice.h"

static inline bool problem_line_is_warning(struct slice line)
{
    static const char mark[] = ": warning: ";
    return memmem(line.data, line.length, mark, strlen(mark)) != NULL;
}
