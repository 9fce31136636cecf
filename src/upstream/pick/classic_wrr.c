/* Classic weighted round robin. Each turn goes to the highest remaining weight, and lowers it by
 * one. So at every level, from the highest weight down, each candidate of at least that weight
 * takes a turn in listed order. */
#include "upstream/pick/rotation.h"

static struct picker *build(struct candidates all)
{
    unsigned highest = 0;
    ARRAY_EACH (candidate, all)
        highest = MAX(highest, candidate->weight);
    struct rotation *rotation = rotation_create(all, total_weight_of(all));
    if (!rotation)
        return NULL;
    for (unsigned level = highest; level > 0; level--) {
        for (size_t i = 0; i < all.count; i++) {
            if (all.items[i].weight >= level)
                rotation->turns[rotation->length++] = (int)i;
        }
    }
    return &rotation->picker;
}

const struct picker_kind classic_wrr_picker = {
    .name = "classic_wrr",
    .max_total_weight = 1000000,
    .build = build,
    .pick = rotation_pick,
};
