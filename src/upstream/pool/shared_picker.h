/* A built picker, kept so that a reload which leaves its candidates alone need not build it again.
 * For the control thread. */
#pragma once

#include "base/registry.h"
#include "upstream/pick/picker.h"

struct shared_picker {
    struct record record;
    struct picker *picker;
    size_t size;
};

void shared_pickers_init(struct registry *pickers);
struct shared_picker *shared_picker_hold(struct registry *pickers, const struct picker_kind *kind,
                                         struct candidates all);
