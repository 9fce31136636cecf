/* All four bits of a hash lie in one word, so that a lookup costs at most one CPU cache miss. */
#include "cache/bloom.h"

#include <stdlib.h>

#include "base/hash.h"

bool bloom_resize(struct bloom *bloom, size_t word_count)
{
    uint64_t *words = calloc(word_count, sizeof *words);
    if (!words)
        return false;
    free(bloom->words);
    *bloom = (struct bloom){words, word_count, 0};
    return true;
}

void bloom_free(struct bloom *bloom)
{
    free(bloom->words);
    *bloom = (struct bloom){0};
}

void bloom_clear(struct bloom *bloom)
{
    memset(bloom->words, 0, bloom->word_count * sizeof *bloom->words);
    bloom->added = 0;
}

static uint64_t *word_for(const struct bloom *bloom, uint64_t hash, uint64_t *bits)
{
    hash = hash_pair(hash, 0);
    *bits = 0;
    for (int i = 0; i < 4; i++, hash >>= 6)
        *bits |= 1ULL << (hash & 63);
    return &bloom->words[hash % bloom->word_count];
}

bool bloom_has(const struct bloom *bloom, uint64_t hash)
{
    uint64_t bits;
    const uint64_t *word = word_for(bloom, hash, &bits);
    return (*word & bits) == bits;
}

void bloom_add(struct bloom *bloom, uint64_t hash)
{
    uint64_t bits;
    uint64_t *word = word_for(bloom, hash, &bits);
    *word |= bits;
    bloom->added++;
}
