/* How busy a server is thought to be, from how quickly it answers and from what it reports. Any
 * thread may call these; two that race lose an update, which the next one makes good. */
#pragma once

#include "upstream/pool/pool.h"

void load_record_latency(struct endpoint *endpoint, nanos latency, bool has_failed, nanos now);

/* `load` may be NAN. It counts for a few check intervals. */
void load_record_report(struct endpoint *endpoint, const struct health_config *health, double load,
                        nanos now);

/* Now and then, works out the average load. The caller holds the pool's lock. */
void load_update_average(struct pool_state *state, nanos now);

/* Both of those, for a report that came on a response. */
void load_record_in_band(struct endpoint *endpoint, const struct health_config *health, double load,
                         nanos now);

struct load_estimate load_estimate_of(const struct pool *pool, const struct endpoint *endpoint,
                                      nanos now);
