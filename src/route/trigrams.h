/* A quick test that a pattern cannot match a path: the path lacks a trigram (three bytes in a row)
 * of the pattern's literal text. The test ignores case, and never rules out a pattern that matches.
 * Any thread. */
#pragma once

#include "base/slice.h"

#define TRIGRAM_HASH_BITS 14
#define MAX_REQUIRED_TRIGRAMS 15

/* The trigrams of one or more paths. A zeroed set is empty. */
struct trigram_set {
    uint64_t words[(1 << TRIGRAM_HASH_BITS) / 64];
};

/* Some of the trigrams that every match of a pattern contains, starting with the pattern's last. */
struct required_trigrams {
    uint16_t count;
    uint16_t hashes[MAX_REQUIRED_TRIGRAMS];
};

void trigram_set_add(struct trigram_set *set, struct slice path);

/* Adds the trigrams of `literal`. Only ASCII trigrams count, since the bytes of other letters
 * change with their case. */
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
