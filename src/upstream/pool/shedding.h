/* A pool's state of overload as a whole: it passes the evidence of waste to the queue's CoDel,
 * counts what is shed, and logs when shedding begins and ends. Any thread may call these. */
#pragma once

#include "upstream/pool/state.h"

/* The caller of these three holds the pool's lock. The first returns false, and records nothing, if
 * the client gave up sooner than others are being served. */
bool shedding_record_waste(struct pool_state *state, enum priority priority, nanos waited,
                           nanos now);
void shedding_record_drop(struct pool_state *state, enum priority priority, nanos now);
void shedding_reset(struct pool_state *state);

void shedding_end_if_over(struct pool_state *state, nanos now);

/* No event marks the end of shedding, so each request and each reading of the stats looks for it.
 */
static inline void shedding_check(struct pool_state *state, nanos now)
{
    if (LOAD_RELAXED(state->shedding_since) != 0 && !pool_is_under_pressure(state, now))
        shedding_end_if_over(state, now);
}

/* Writes what is being shed and why. The caller holds the pool's lock, and the pool is shedding. */
void shedding_describe(const struct pool_state *state, struct text *out, nanos now);
