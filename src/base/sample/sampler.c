#include "base/sample/sampler.h"

bool sampler_accepts(struct sampler *sampler, struct fraction fraction, struct random *random)
{
    if (fraction.part == fraction.whole)
        return true;
    uint64_t before = sampler->progress;
    uint64_t after;
    bool is_taken;
    do {
        /* If the fraction has just changed, the count may already be past the end of the round. */
        bool is_new_round = before >> 32 >= fraction.whole;
        uint32_t seen = is_new_round ? 0 : before >> 32;
        uint32_t taken = is_new_round ? 0 : (uint32_t)before;
        is_taken = taken + random_below(random, fraction.whole - seen) < fraction.part;
        after = (uint64_t)(seen + 1) << 32 | (taken + is_taken);
    } while (!atomic_compare_exchange_weak(&sampler->progress, &before, after));
    return is_taken;
}
