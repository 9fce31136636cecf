/* Keeps the record of a dial's tries. See dial.h. */
#include "upstream/dial.h"

void dial_note_error(struct dial *dial, const char *message)
{
    dial->try.error = ARENA_JOIN(dial->selection.request->arena, slice_of(message));
}

static void add_current_try(const struct dial *dial, const struct endpoint *endpoint, try_list *out,
                            struct arena *arena)
{
    if (!endpoint || dial->try.started_at == 0)
        return;
    struct try_record try = dial->try;
    try.pool = slice_of(endpoint->backend->pool->record.name);
    try.backend = slice_of(endpoint->backend->record.name);
    try.address = endpoint_address_text(endpoint);
    try.ended_at = dial_now(dial);
    try_list_add(out, &try, arena);
}

void dial_end_try(struct dial *dial, const struct endpoint *endpoint)
{
    add_current_try(dial, endpoint, &dial->ended_tries, dial->selection.request->arena);
    dial->try = (struct try_record){0};
}

void dial_copy_tries(const struct dial *dial, try_list *out, struct arena *arena)
{
    try_list_add_all(out, dial->ended_tries, arena);
    add_current_try(dial, dial_endpoint(dial), out, arena);
}
