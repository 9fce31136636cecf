#include "base/sample/roulette.h"

size_t roulette_spin(const uint64_t *totals, size_t count, struct random *random)
{
    uint64_t point = random_below_wide(random, totals[count - 1]);
    size_t low = 0;
    for (size_t high = count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (totals[middle] <= point)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
