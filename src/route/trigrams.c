#include "route/trigrams.h"

/* The hash ignores case by setting bit 5 of each byte, the only bit in which ASCII cases differ. */
static uint16_t hash_of(uint32_t three_bytes)
{
    return ((three_bytes & 0xffffff) | 0x202020) * 0x9e3779b1U >> (32 - TRIGRAM_HASH_BITS);
}

void trigram_set_add(struct trigram_set *set, struct slice path)
{
    uint32_t window = 0;
    for (size_t i = 0; i < path.length; i++) {
        window = window << 8 | (unsigned char)path.data[i];
        uint16_t hash = hash_of(window);
        set->words[hash / 64] |= (uint64_t)1 << (hash % 64);
    }
}

/* Keeps the last trigrams if there are too many, since routes tend to share their first
 * segments. */
void trigrams_require(struct required_trigrams *required, struct slice literal)
{
    uint32_t window = 0;
    for (size_t i = 0; i < literal.length; i++) {
        window = window << 8 | (unsigned char)literal.data[i];
        if (i < 2 || (window & 0x808080))
            continue;
        memmove(required->hashes + 1, required->hashes,
                sizeof required->hashes - sizeof required->hashes[0]);
        required->hashes[0] = hash_of(window);
        required->count += required->count < MAX_REQUIRED_TRIGRAMS;
    }
}
