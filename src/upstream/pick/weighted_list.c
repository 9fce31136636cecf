#include "upstream/pick/weighted_list.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sample/reservoir.h"

struct picker *weighted_list_build(struct candidates all)
{
    struct weighted_list *list = calloc(1, sizeof *list + all.count * sizeof list->items[0]);
    if (!list)
        return NULL;
    ARRAY_EACH (candidate, all) {
        if (candidate->weight > 0)
            list->items[list->count++] = (struct weighted_entry){
                .index = (int)(candidate - all.items),
                .weight = candidate->weight,
                .name_hash = hash_bytes(slice_of(candidate->name)),
            };
    }
    return &list->picker;
}

const struct weighted_entry *weighted_list_draw(const struct weighted_list *list,
                                                const struct pick_request *request,
                                                struct sparse_shuffle *shuffle,
                                                const struct weighted_entry *except)
{
    for (uint32_t at; sparse_shuffle_next(shuffle, request->random, &at);) {
        if (request->is_usable(request, list->items[at].index))
            return &list->items[at];
    }
    if (shuffle->drawn == list->count)
        return NULL;

    /* Few entries are usable, so sample from all of them. */
    struct reservoir one = {.capacity = 1};
    const struct weighted_entry *kept = NULL;
    ARRAY_EACH (entry, *list) {
        if (entry != except && request->is_usable(request, entry->index) &&
            reservoir_offer(&one, request->random) != NO_SLOT)
            kept = entry;
    }
    return kept;
}
