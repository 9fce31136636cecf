/* What p2c and least_load compare. */
#pragma once

#include "upstream/pick/picker.h"

/* `quickest` is the lowest known latency among those being compared, or FOREVER. */
double cost_of(struct standing standing, unsigned weight, nanos quickest);

static inline nanos quicker_of(nanos quickest, struct standing standing)
{
    return standing.latency > 0 ? MIN(quickest, standing.latency) : quickest;
}
