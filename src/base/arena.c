#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

#include "base/macros.h"

#define DEFAULT_BLOCK_SIZE 8000

struct arena_cleanup {
    alignas(max_align_t) struct arena_cleanup *older;
    void (*release)(void *object);
    void *object;
};

/* A block starts with the cleanup that frees it. A large allocation gets a block to itself. */
static void *take_from_new_block(struct arena *arena, size_t size)
{
    size_t usual = arena->block_size ? arena->block_size : DEFAULT_BLOCK_SIZE;
    size_t space = size > usual / 2 ? size : usual;
    struct arena_cleanup *block = malloc(sizeof *block + space);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    *block = (struct arena_cleanup){arena->cleanups, free, block};
    arena->cleanups = block;
    if (space > size) {
        arena->next = (char *)(block + 1) + size;
        arena->available = space - size;
    }
    return block + 1;
}

void *arena_take(struct arena *arena, size_t size)
{
    size = roundup(MIN(size, SIZE_MAX / 4), alignof(max_align_t));
    if (size > arena->available || !arena->next)
        return take_from_new_block(arena, size);
    arena->next += size;
    arena->available -= size;
    return arena->next - size;
}

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        bytes = SIZE_MAX;
    void *space = arena_take(arena, bytes);
    return space ? memset(space, 0, bytes) : NULL;
}

struct slice arena_join(struct arena *arena, const struct slice *parts, size_t count)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += parts[i].length;
    char *start = arena_take(arena, length + 1);
    if (!start)
        return slice_of("");
    char *end = start;
    for (size_t i = 0; i < count; i++)
        end = parts[i].length > 0 ? mempcpy(end, parts[i].data, parts[i].length) : end;
    *end = '\0';
    return (struct slice){start, length};
}

char *arena_copy(struct arena *arena, struct slice bytes)
{
    struct slice copy = arena_join(arena, &bytes, 1);
    return arena->failed ? NULL : (char *)copy.data;
}

void *arena_adopt(struct arena *arena, void *object, void (*release)(void *object))
{
    struct arena_cleanup *cleanup = object ? arena_take(arena, sizeof *cleanup) : NULL;
    if (!cleanup) {
        if (object)
            release(object);
        arena->failed = true;
        return NULL;
    }
    *cleanup = (struct arena_cleanup){arena->cleanups, release, object};
    arena->cleanups = cleanup;
    return object;
}

void arena_free(struct arena *arena)
{
    while (arena->cleanups) {
        struct arena_cleanup *cleanup = arena->cleanups;
        arena->cleanups = cleanup->older;
        cleanup->release(cleanup->object);
    }
    *arena = (struct arena){0};
}
