/* Knuth's shuffle, whole and sparse. Every order is equally likely. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/random.h"

void shuffle(void *items, size_t count, size_t size, struct random *random);

#define SPARSE_SHUFFLE_DRAWS 24

/* The first few draws of a shuffle of 0 to count - 1. Only the swaps are kept, so it costs the same
 * for any count, and whatever the numbers index is left alone. */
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

/* False once all are drawn, or SPARSE_SHUFFLE_DRAWS are. */
bool sparse_shuffle_next(struct sparse_shuffle *shuffle, struct random *random, uint32_t *value);
