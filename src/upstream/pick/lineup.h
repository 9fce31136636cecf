/* The candidates that have weight, in listed order: all the state that several pickers need. */
#pragma once

#include "base/sample/shuffle.h"
#include "upstream/pick/picker.h"

struct lineup_entry {
    int index;
    unsigned weight;
    uint64_t name_hash;
};

struct lineup {
    struct picker picker;
    size_t count;
    struct lineup_entry items[];
};

struct picker *lineup_build(struct candidates all);

/* The next usable entry of a random order, which is never `except`; or NULL. */
const struct lineup_entry *lineup_draw(const struct lineup *lineup,
                                       const struct pick_request *request,
                                       struct sparse_shuffle *shuffle,
                                       const struct lineup_entry *except);
