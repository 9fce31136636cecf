/* Memory that is freed all at once. A zeroed arena is empty. One thread at a time. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

struct arena {
    char *next;
    size_t available;
    struct arena_cleanup *cleanups; /* newest first */
    bool failed;                    /* some allocation returned NULL */
    uint16_t block_size;            /* how much to take from malloc at a time; 0 for the default */
};

/* An arena that starts in the caller's own storage, which is aligned for anything. */
static inline struct arena arena_over(void *storage, size_t size)
{
    return (struct arena){.next = storage, .available = size};
}

/* Room that is not zeroed, or NULL. */
void *arena_take(struct arena *arena, size_t size);

/* Zeroed room for `count` items, or NULL. */
void *arena_allocate(struct arena *arena, size_t count, size_t size);

/* A terminated copy, or NULL. */
char *arena_copy(struct arena *arena, struct slice bytes);

/* The parts end to end, or nothing if memory ran out. */
struct slice arena_join(struct arena *arena, const struct slice *parts, size_t count);
#define ARENA_JOIN(arena, ...)                       \
    arena_join(arena, (struct slice[]){__VA_ARGS__}, \
               sizeof((struct slice[]){__VA_ARGS__}) / sizeof(struct slice))

/* Makes arena_free release `thing`, and returns it. On failure, or if it is NULL, the arena has
 * failed and the thing is gone. */
void *arena_adopt(struct arena *arena, void *object, void (*release)(void *object));

void arena_free(struct arena *arena);

/* Gives an ARRAY_OF room for `most` items, and none yet. */
#define ARENA_ARRAY(arena, array, most) \
    ((array).count = 0, (array).items = arena_allocate(arena, most, sizeof *(array).items))
