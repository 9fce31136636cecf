#include "base/sample/roulette.h"

size_t roulette_spin(const uint64_t *edges, size_t count, struct random *random)
{
    uint64_t ball = random_below_wide(random, edges[count - 1]);
    size_t low = 0;
    for (size_t high = count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (edges[middle] <= ball)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
