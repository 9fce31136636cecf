/* What holds a backend below its plain share: a slow start, its agent, a bounded load, or being
 * outside this daemon's subset. */
#pragma once

#include "upstream/pool/pool.h"

/* From 0 to 1: how much of its share the server should get now. */
double share_factor(const struct pool *pool, const struct endpoint *endpoint, nanos now);

/* The most that the member may have in flight, this pick included, under bounded_load. */
unsigned share_bound(const struct pool *pool, int tier, const struct backend *backend);

/* Orders the members by this daemon's preference, and sets the candidates' weights to make up for
 * heavy ones being chosen more often. False without memory. */
bool share_rank(struct backend *backends, struct candidate *candidates, size_t count,
                unsigned subset, uint64_t seed);

/* After any change of who is up. The caller holds the pool's lock. */
void share_recount(struct pool_state *state);
