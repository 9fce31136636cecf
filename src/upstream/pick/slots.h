/* The state of the pickers that place keys by position. Each candidate has the slot at its place in
 * the list, even if its weight is 0. Any thread may read built slots. */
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
