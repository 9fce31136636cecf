/* Knuth's shuffle, in a full and a sparse form. Every order is equally likely. Any thread may call
 * these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/random.h"

void shuffle(void *items, size_t count, size_t size, struct random *random);

#define SPARSE_SHUFFLE_DRAWS 24

/* The first few draws of a shuffle of 0 to count - 1. Only the swaps are stored, so the cost does
 * not depend on `count`, and the caller's array is not reordered. */
struct sparse_shuffle {
    uint32_t count;
    uint32_t drawn;
    struct {
        uint32_t place;
        uint32_t value;
    } swaps[SPARSE_SHUFFLE_DRAWS];
};

static inline void sparse_shuffle_start(struct sparse_shuffle *shuffle, uint32_t count)
{
    shuffle->count = count;
    shuffle->drawn = 0;
}

/* Returns false after `count` draws or SPARSE_SHUFFLE_DRAWS draws, whichever is fewer. */
bool sparse_shuffle_next(struct sparse_shuffle *shuffle, struct random *random, uint32_t *value);
