#include "upstream/pick/cost.h"

/* A latency of up to twice the lowest, plus this slack, is noise, so that equal backends tie. */
#define LATENCY_SLACK (5 * MILLISECOND)

/* Keeps a backend that reports no load at all from looking infinitely better than the others. */
#define LOAD_FLOOR 0.1

double cost_of(struct load_estimate estimate, unsigned weight, nanos min_latency)
{
    double excess = (double)estimate.latency - 2 * (double)min_latency - LATENCY_SLACK;
    double slowness = excess > 0 ? 1 + excess / (double)MAX(min_latency, MILLISECOND) : 1;
    return (estimate.in_flight + 1) * slowness * (estimate.load + LOAD_FLOOR) * estimate.surge /
           weight;
}
