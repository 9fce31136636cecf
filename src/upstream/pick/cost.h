/* The cost of a candidate, which p2c and least_load compare. Any thread may call these. */
#pragma once

#include "upstream/pick/picker.h"

/* `min_latency` is the lowest known latency among the candidates being compared, or FOREVER. */
double cost_of(struct load_estimate estimate, unsigned weight, nanos min_latency);

static inline nanos min_latency_of(nanos min_latency, struct load_estimate estimate)
{
    return estimate.latency > 0 ? MIN(min_latency, estimate.latency) : min_latency;
}
