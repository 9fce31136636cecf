/* Reservoir sampling: a uniform sample of a sequence of unknown length. The reservoir assigns
 * slots, and the caller stores the items. One thread at a time may use a reservoir. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/random.h"

#define NO_SLOT SIZE_MAX

struct reservoir {
    size_t capacity;
    size_t held;
    uint64_t seen;
};

/* Returns the slot for the next item of the sequence, or NO_SLOT if the item is not sampled. */
size_t reservoir_offer(struct reservoir *reservoir, struct random *random);

struct reservoir_draw {
    size_t source;
    size_t slot; /* the caller takes this slot's item, and moves the item at index `held` into it */
};

/* Draws one item from several reservoirs, uniformly over all the items that they have seen. The
 * draws stay uniform for up to `capacity` calls. Returns false when all the reservoirs are
 * empty. */
bool reservoirs_draw(struct reservoir *sources, size_t count, struct random *random,
                     struct reservoir_draw *draw);
