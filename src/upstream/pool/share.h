/* A backend's share of its pool's traffic, and what reduces it: slow start, an agent's percentage,
 * bounded_load, or being outside this daemon's subset. Any thread may call these. */
#pragma once

#include "upstream/pool/pool.h"

/* How much of its share the endpoint should get now, from 0 to 1. */
double share_factor(const struct pool *pool, const struct endpoint *endpoint, nanos now);

/* The most requests that bounded_load lets the backend have in flight, this pick included. */
unsigned share_bound(const struct pool *pool, int tier, const struct backend *backend);

/* Orders the backends by this daemon's preference, and adjusts the candidates' weights to make up
 * for heavy ones being in more subsets. Returns false without memory. */
bool share_rank(struct backend *backends, struct candidate *candidates, size_t count,
                unsigned subset, uint64_t seed);

/* Call this whenever a backend starts or stops serving. The caller holds the pool's lock. */
void share_recount(struct pool_state *state);
