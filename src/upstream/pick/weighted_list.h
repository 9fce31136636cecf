/* The candidates that have weight, in listed order, which is all the state that several pickers
 * need. Any thread may read a built list. */
#pragma once

#include "base/sample/shuffle.h"
#include "upstream/pick/picker.h"

struct weighted_entry {
    int index;
    unsigned weight;
    uint64_t name_hash;
};

struct weighted_list {
    struct picker picker;
    size_t count;
    struct weighted_entry items[];
};

struct picker *weighted_list_build(struct candidates all);

/* Draws the next usable entry in a random order, other than `except`. NULL if there is none. */
const struct weighted_entry *weighted_list_draw(const struct weighted_list *list,
                                                const struct pick_request *request,
                                                struct sparse_shuffle *shuffle,
                                                const struct weighted_entry *except);
