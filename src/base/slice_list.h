/* A list of slices. Any thread may call this. */
#pragma once

#include "base/arena.h"
#include "base/macros.h"

typedef ARRAY_OF(struct slice) slice_list;

/* A copy that shares no memory with the original. It is empty if memory ran out. */
static inline slice_list slice_list_copy(slice_list list, struct arena *arena)
{
    slice_list copy = {0};
    if (list.count > 0 && ARENA_ARRAY(arena, copy, list.count)) {
        ARRAY_EACH (item, list)
            copy.items[copy.count++] = ARENA_JOIN(arena, *item);
    }
    return copy;
}
