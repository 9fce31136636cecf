/* Fast, seedable random numbers (SplitMix64). Not for secrets: those come from random_seed(). One
 * thread at a time may use a generator. */
#pragma once

#include <stdint.h>

struct random {
    uint64_t state;
};

/* Returns unpredictable bits from the kernel. */
uint64_t random_seed(void);

uint64_t random_next(struct random *random);

/* Returns 64 bits that are never all zero. */
static inline uint64_t random_id(struct random *random)
{
    uint64_t bits = random_next(random);
    return bits != 0 ? bits : 1;
}

/* These return a number from 0 to bound - 1. */
uint32_t random_below(struct random *random, uint32_t bound);
uint64_t random_below_wide(struct random *random, uint64_t bound);

/* Converts random or hashed bits to a number strictly between 0 and 1. */
static inline double fraction_of(uint64_t bits)
{
    return ((double)(bits >> 12) + 0.5) * 0x1p-52;
}
