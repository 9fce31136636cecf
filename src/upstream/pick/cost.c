#include "upstream/pick/cost.h"

/* Up to twice the quickest, and this much more, latency is noise: equal backends must tie. */
#define LATENCY_SLACK (5 * MILLISECOND)

/* Keeps a backend that reports no load at all from looking infinitely better than the others. */
#define LOAD_FLOOR 0.1

double cost_of(struct standing standing, unsigned weight, nanos quickest)
{
    double excess = (double)standing.latency - 2 * (double)quickest - LATENCY_SLACK;
    double slowness = excess > 0 ? 1 + excess / (double)MAX(quickest, MILLISECOND) : 1;
    return (standing.in_flight + 1) * slowness * (standing.load + LOAD_FLOOR) * standing.surge /
           weight;
}
