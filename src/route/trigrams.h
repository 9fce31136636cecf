/* A quick test that a pattern cannot match: a path lacks a trigram (three bytes in a row) of the
 * pattern's literal text. It ignores case, and may fail to rule a pattern out, but never errs. */
#pragma once

#include "base/slice.h"

#define TRIGRAM_HASH_BITS 14
#define MAX_REQUIRED_TRIGRAMS 15

/* Those of one or more paths. A zeroed set is empty. */
struct trigram_set {
    uint64_t words[(1 << TRIGRAM_HASH_BITS) / 64];
};

/* Some that every match of a pattern has, the last in the pattern first. */
struct required_trigrams {
    uint16_t count;
    uint16_t hashes[MAX_REQUIRED_TRIGRAMS];
};

void trigram_set_add(struct trigram_set *set, struct slice path);

/* Only ASCII is taken from `literal`, since other letters change their bytes with their case. */
void trigrams_require(struct required_trigrams *required, struct slice literal);

static inline bool trigram_set_has_all(const struct trigram_set *set,
                                       const struct required_trigrams *required)
{
    for (size_t i = 0; i < required->count; i++) {
        if (!(set->words[required->hashes[i] / 64] >> (required->hashes[i] % 64) & 1))
            return false;
    }
    return true;
}
