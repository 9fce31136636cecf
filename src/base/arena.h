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

/* Makes an arena that uses the caller's storage first. The storage must be aligned for any type. */
static inline struct arena arena_over(void *storage, size_t size)
{
    return (struct arena){.next = storage, .available = size};
}

/* Returns uninitialised memory, or NULL. */
void *arena_take(struct arena *arena, size_t size);

/* Returns zeroed memory for `count` items, or NULL. */
void *arena_allocate(struct arena *arena, size_t count, size_t size);

/* Returns a NUL-terminated copy, or NULL. */
char *arena_copy(struct arena *arena, struct slice bytes);

/* Concatenates the parts. Returns an empty slice if memory ran out. */
struct slice arena_join(struct arena *arena, const struct slice *parts, size_t count);
#define ARENA_JOIN(arena, ...)                       \
    arena_join(arena, (struct slice[]){__VA_ARGS__}, \
               sizeof((struct slice[]){__VA_ARGS__}) / sizeof(struct slice))

/* Makes arena_free release `object`, and returns the object. If memory runs out or `object` is
 * NULL, releases any object at once, sets `failed` and returns NULL. */
void *arena_adopt(struct arena *arena, void *object, void (*release)(void *object));

void arena_free(struct arena *arena);

/* Makes an ARRAY_OF empty, with space for `most` items. */
#define ARENA_ARRAY(arena, array, most) \
    ((array).count = 0, (array).items = arena_allocate(arena, most, sizeof *(array).items))
