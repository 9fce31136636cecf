/* Keeps built pickers, so that a reload which leaves the candidates unchanged need not build them
 * again. Only the control thread may call these. */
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
