/* The power of two choices: draw two different candidates and take the one that costs less. */
#include "upstream/pick/cost.h"
#include "upstream/pick/lineup.h"

static int pick(const struct picker *self, const struct pick_request *request)
{
    const struct lineup *lineup = (const struct lineup *)self;
    struct sparse_shuffle shuffle;
    sparse_shuffle_start(&shuffle, lineup->count);
    const struct lineup_entry *first = lineup_draw(lineup, request, &shuffle, NULL);
    const struct lineup_entry *second =
        first ? lineup_draw(lineup, request, &shuffle, first) : NULL;
    if (!second)
        return first ? first->index : PICK_NONE;

    struct standing a = request->standing(request, first->index);
    struct standing b = request->standing(request, second->index);
    nanos quickest = quicker_of(quicker_of(FOREVER, a), b);
    return cost_of(b, second->weight, quickest) < cost_of(a, first->weight, quickest)
               ? second->index
               : first->index;
}

const struct picker_kind p2c_picker = {
    .name = "p2c",
    .build = lineup_build,
    .pick = pick,
};
