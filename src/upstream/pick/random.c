/* Picks a usable candidate at random, each with the same chance. */
#include "upstream/pick/weighted_list.h"

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct weighted_list *list = (const struct weighted_list *)self;
    struct sparse_shuffle shuffle;
    sparse_shuffle_start(&shuffle, list->count);
    const struct weighted_entry *entry = weighted_list_draw(list, request, &shuffle, NULL);
    return entry ? entry->index : PICK_NONE;
}

const struct picker_kind random_picker = {
    .name = "random",
    .weighted_alternative = "weighted_random",
    .build = weighted_list_build,
    .pick = pick,
};
