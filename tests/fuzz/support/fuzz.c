#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    /* The target gets a copy, since the parser repairs a response in place. */
    fuzz(exact_copy((struct slice){(const char *)data, size}, &arena), &arena);
    HOLDS(!arena.failed);
    arena_free(&arena);
    return 0;
}

void property_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

struct slice exact_copy(struct slice bytes, struct arena *arena)
{
    if (bytes.length == 0)
        return slice_of("");
    char *copy = arena_adopt(arena, malloc(bytes.length), free);
    HOLDS(copy);
    return (struct slice){memcpy(copy, bytes.data, bytes.length), bytes.length};
}

static void free_text(void *text)
{
    text_free(text);
}

struct text *new_text(struct arena *arena)
{
    return arena_adopt(arena, arena_allocate(arena, 1, sizeof(struct text)), free_text);
}

struct cutter cutter_of(struct slice input, struct arena *arena)
{
    return (struct cutter){input, .random = {hash_bytes(input)}, .arena = arena};
}

/* Half of the pieces are single bytes, and the others are long enough to keep the number small. */
static bool advance(struct cutter *cutter)
{
    size_t left = cutter->input.length - cutter->offset;
    size_t most = random_below(&cutter->random, 2) ? 1 : 2 + cutter->input.length / 3;
    size_t length = 1 + random_below(&cutter->random, most);
    cutter->offset += MIN(left, length);
    return left > 0;
}

bool next_piece(struct cutter *cutter, struct slice *piece)
{
    size_t start = cutter->offset;
    bool has_more = advance(cutter);
    *piece = exact_copy((struct slice){cutter->input.data + start, cutter->offset - start},
                        cutter->arena);
    return has_more;
}

bool next_prefix(struct cutter *cutter, struct slice *prefix)
{
    if (!advance(cutter))
        return false;
    *prefix = exact_copy((struct slice){cutter->input.data, cutter->offset}, cutter->arena);
    return true;
}
