/* Round robin: each candidate takes one turn, in listed order. */
#include "upstream/pick/rotation.h"

static struct picker *build(struct candidates all)
{
    struct rotation *rotation = rotation_create(all, all.count);
    if (!rotation)
        return NULL;
    for (size_t i = 0; i < rotation->index_count; i++)
        rotation->turns[rotation->length++] = rotation->indexes[i];
    return &rotation->picker;
}

const struct picker_kind round_robin_picker = {
    .name = "round_robin",
    .weighted_alternative = "smooth_wrr",
    .build = build,
    .pick = rotation_pick,
};
