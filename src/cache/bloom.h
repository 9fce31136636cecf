/* A Bloom filter over hashes that are already keyed. One thread at a time may use a filter. A
 * zeroed filter must be resized before use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bloom {
    uint64_t *words;
    size_t word_count;
    size_t added;
};

/* Resizes and empties the filter. On failure the filter is unchanged. */
bool bloom_resize(struct bloom *bloom, size_t word_count);
void bloom_free(struct bloom *bloom);
void bloom_clear(struct bloom *bloom);

bool bloom_has(const struct bloom *bloom, uint64_t hash);
void bloom_add(struct bloom *bloom, uint64_t hash);

/* How many hashes the filter holds before false positives exceed about one in a hundred. */
static inline size_t bloom_capacity(const struct bloom *bloom)
{
    return bloom->word_count * 5;
}
