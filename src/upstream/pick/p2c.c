/* The power of two choices: draw two different candidates and take the one that costs less. */
#include "upstream/pick/cost.h"
#include "upstream/pick/weighted_list.h"

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct weighted_list *list = (const struct weighted_list *)self;
    struct sparse_shuffle shuffle;
    sparse_shuffle_start(&shuffle, list->count);
    const struct weighted_entry *first = weighted_list_draw(list, request, &shuffle, NULL);
    const struct weighted_entry *second =
        first ? weighted_list_draw(list, request, &shuffle, first) : NULL;
    if (!second)
        return first ? first->index : PICK_NONE;

    struct load_estimate a = request->estimate_load(request, first->index);
    struct load_estimate b = request->estimate_load(request, second->index);
    nanos min_latency = min_latency_of(min_latency_of(FOREVER, a), b);
    return cost_of(b, second->weight, min_latency) < cost_of(a, first->weight, min_latency)
               ? second->index
               : first->index;
}

const struct picker_kind p2c_picker = {
    .name = "p2c",
    .build = weighted_list_build,
    .pick = pick,
};
