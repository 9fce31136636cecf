/* A slot for each candidate at its place in the list, which it keeps even without weight. */
#pragma once

#include "upstream/pick/picker.h"

struct slots {
    struct picker picker;
    int count;
    bool has_weight[];
};

struct picker *slots_build(struct candidates all);

static inline bool slot_is_usable(const struct slots *slots, const struct pick_request *request,
                                  int slot)
{
    return slots->has_weight[slot] && request->is_usable(request, slot);
}
