/* Decides when a pool's request is sent to a second backend, and how many may be. This is pure
 * logic. Any thread may call these; a race can lose one update, which does no harm. */
#pragma once

#include <stdatomic.h>

#include "config/pool_config.h"

/* A zeroed one is ready. */
struct hedging {
    _Atomic double p95; /* of the latency, in nanoseconds */
    atomic_uint samples;
    _Atomic double debt; /* in hedges; each request pays some of it off */
};

/* Call this for each request that could be hedged. Returns how long the request should wait for its
 * first backend, or FOREVER while the pool's usual latency is not known. */
nanos hedging_begin(struct hedging *hedging, const struct hedge_config *config);

/* Records how long such a request waited for its answer. */
void hedging_record_latency(struct hedging *hedging, nanos latency);

bool hedging_has_budget(const struct hedging *hedging);
void hedging_spend(struct hedging *hedging);
