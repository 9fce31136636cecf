#include "upstream/pick/rotation.h"

#include <stdlib.h>

struct rotation *rotation_create(struct candidates all, size_t length)
{
    struct rotation *rotation = calloc(1, sizeof *rotation + (length + all.count) * sizeof(int));
    if (!rotation)
        return NULL;
    rotation->indexes = rotation->turns + length;
    for (size_t i = 0; i < all.count; i++) {
        if (all.items[i].weight > 0)
            rotation->indexes[rotation->index_count++] = (int)i;
    }
    return rotation;
}

/* Moves `cursor` to the first usable turn at or after it. */
static bool find_turn(const struct rotation *rotation, const struct pick_request *request,
                      uint64_t *cursor)
{
    for (size_t skipped = 0; skipped < rotation->length; skipped++, ++*cursor) {
        if (request->is_usable(request, rotation->turns[*cursor % rotation->length]))
            return true;
        if (skipped == rotation->index_count &&
            !any_is_usable(request, rotation->indexes, rotation->index_count))
            break;
    }
    return false;
}

int rotation_pick(const struct picker *self, const struct pick_request *request)
{
    const struct rotation *rotation = (const struct rotation *)self;
    uint64_t seen = atomic_load_explicit(request->cursor, memory_order_relaxed);
    uint64_t turn;
    do {
        turn = seen;
        if (!find_turn(rotation, request, &turn))
            return PICK_NONE;
    } while (!atomic_compare_exchange_weak_explicit(request->cursor, &seen, turn + 1,
                                                    memory_order_relaxed, memory_order_relaxed));
    return rotation->turns[turn % rotation->length];
}
