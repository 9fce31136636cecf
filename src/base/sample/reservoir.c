#include "base/sample/reservoir.h"

size_t reservoir_offer(struct reservoir *reservoir, struct random *random)
{
    reservoir->seen++;
    if (reservoir->held < reservoir->capacity)
        return reservoir->held++;
    uint64_t slot = random_below_wide(random, reservoir->seen);
    return slot < reservoir->capacity ? slot : NO_SLOT;
}

bool reservoirs_draw(struct reservoir *sources, size_t count, struct random *random,
                     struct reservoir_draw *draw)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += sources[i].held > 0 ? sources[i].seen : 0;
    if (total == 0)
        return false;
    struct reservoir *source = sources;
    for (uint64_t mark = random_below_wide(random, total);
         source->held == 0 || mark >= source->seen; source++)
        mark -= source->held > 0 ? source->seen : 0;
    *draw = (struct reservoir_draw){source - sources, random_below(random, source->held)};
    source->held--;
    source->seen--;
    return true;
}
