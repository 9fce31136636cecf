/* A uniform sample of a stream whose length is not known. It hands out slots, and the caller keeps
 * the items. */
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

/* Where the stream's next item goes, or NO_SLOT. */
size_t reservoir_offer(struct reservoir *reservoir, struct random *random);

struct reservoir_draw {
    size_t source;
    size_t slot; /* the caller takes that item, and moves the source's item `held` into its place */
};

/* Takes one item out of several reservoirs, as if from all that they have seen together. That holds
 * for up to `capacity` draws. False when all are empty. */
bool reservoirs_draw(struct reservoir *sources, size_t count, struct random *random,
                     struct reservoir_draw *draw);
