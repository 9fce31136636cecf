#include "base/random.h"

#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"

uint64_t random_seed(void)
{
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed)
        return seed;
    /* Early in boot the kernel has no entropy yet, and the daemon must still start. */
    return hash_pair(clock_now() ^ (uintptr_t)&seed, getpid());
}

uint64_t random_next(struct random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

uint32_t random_below(struct random *random, uint32_t bound)
{
    return (random_next(random) >> 32) * bound >> 32;
}

uint64_t random_below_wide(struct random *random, uint64_t bound)
{
    return (__uint128_t)random_next(random) * bound >> 64;
}
