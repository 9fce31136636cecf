#include "observe/tries.h"

/* The capacity is the count rounded up to a power of two. */
static bool make_room(try_list *tries, struct arena *arena)
{
    if (tries->count == MAX_RECORDED_TRIES)
        tries->count--;
    if ((tries->count & (tries->count - 1)) != 0)
        return true;
    struct try_record *items = arena_take(arena, MAX(1, 2 * tries->count) * sizeof *items);
    if (!items)
        return false;
    if (tries->count > 0)
        memcpy(items, tries->items, tries->count * sizeof *items);
    tries->items = items;
    return true;
}

void try_list_add(try_list *tries, const struct try_record *try, struct arena *arena)
{
    if (!make_room(tries, arena))
        return;
    struct try_record *place = &tries->items[tries->count++];
    for (; place > tries->items && place[-1].started_at > try->started_at; place--)
        place[0] = place[-1];
    *place = *try;
    place->pool = ARENA_JOIN(arena, try->pool);
    place->backend = ARENA_JOIN(arena, try->backend);
    place->address = ARENA_JOIN(arena, try->address);
    if (try->error.length > 0)
        place->error = ARENA_JOIN(arena, try->error);
}

void try_list_add_all(try_list *tries, try_list more, struct arena *arena)
{
    ARRAY_EACH (try, more)
        try_list_add(tries, try, arena);
}

/* Moves the cursor on to `time`, but never back or past `until`. Returns how far it moved. */
static nanos advance(nanos *cursor, nanos time, nanos until)
{
    nanos distance = MAX(0, MIN(time, until) - *cursor);
    *cursor += distance;
    return distance;
}

struct try_times try_list_times(try_list tries, nanos until)
{
    struct try_times times = {0};
    nanos cursor = 0;
    ARRAY_EACH (try, tries) {
        advance(&cursor, try->started_at, until);
        times.connect +=
            advance(&cursor, try->connected_at != 0 ? try->connected_at : try->ended_at, until);
        times.upload += advance(&cursor, try->uploaded_at, until);
        times.first_byte +=
            advance(&cursor, try->answered_at != 0 ? try->answered_at : try->ended_at, until);
    }
    return times;
}
