/* A fixed order of turns, for the round robin pickers. All threads advance one atomic cursor, so
 * the order is exact across threads and a pick takes constant time. */
#pragma once

#include "upstream/pick/picker.h"

struct rotation {
    struct picker picker;
    size_t index_count;
    int *indexes; /* each candidate that has a turn, once */
    size_t length;
    int turns[];
};

/* Fills `indexes`, and allocates `length` turns for the caller to fill. */
struct rotation *rotation_create(struct candidates all, size_t length);

int rotation_pick(const struct picker *self, const struct pick_request *request);
