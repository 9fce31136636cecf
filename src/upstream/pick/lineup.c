#include "upstream/pick/lineup.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sample/reservoir.h"

struct picker *lineup_build(struct candidates all)
{
    struct lineup *lineup = calloc(1, sizeof *lineup + all.count * sizeof lineup->items[0]);
    if (!lineup)
        return NULL;
    ARRAY_EACH (candidate, all) {
        if (candidate->weight > 0)
            lineup->items[lineup->count++] = (struct lineup_entry){
                .index = (int)(candidate - all.items),
                .weight = candidate->weight,
                .name_hash = hash_bytes(slice_of(candidate->name)),
            };
    }
    return &lineup->picker;
}

const struct lineup_entry *lineup_draw(const struct lineup *lineup,
                                       const struct pick_request *request,
                                       struct sparse_shuffle *shuffle,
                                       const struct lineup_entry *except)
{
    for (uint32_t at; sparse_shuffle_next(shuffle, request->random, &at);) {
        if (request->is_usable(request, lineup->items[at].index))
            return &lineup->items[at];
    }
    if (shuffle->drawn == lineup->count)
        return NULL;

    /* Few are usable, so look at all of them. */
    struct reservoir one = {.capacity = 1};
    const struct lineup_entry *kept = NULL;
    ARRAY_EACH (entry, *lineup) {
        if (entry != except && request->is_usable(request, entry->index) &&
            reservoir_offer(&one, request->random) != NO_SLOT)
            kept = entry;
    }
    return kept;
}
