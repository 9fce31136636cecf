/* Asks the processor to load memory that will be needed soon. Any thread may call this. */
#pragma once

#include "base/macros.h"

static inline void prefetch(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)start + offset);
}
