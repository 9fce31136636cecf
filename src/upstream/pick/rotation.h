/* A fixed order of turns, walked by one shared ticket: exact across threads, in constant time. */
#pragma once

#include "upstream/pick/picker.h"

struct rotation {
    struct picker picker;
    size_t index_count;
    int *indexes; /* each candidate that has a turn, once */
    size_t length;
    int turns[];
};

/* Lists the members and leaves room for `length` turns, for the caller to fill. */
struct rotation *rotation_create(struct candidates all, size_t length);

int rotation_pick(const struct picker *self, const struct pick_request *request);
