/* Estimates how busy an endpoint is, from its latency and from the load that it reports. Any thread
 * may call these. A race can lose one update, which the next update corrects. */
#pragma once

#include "upstream/pool/pool.h"

void load_record_latency(struct endpoint *endpoint, nanos latency, bool has_failed, nanos now);

/* `load` may be NAN. A report expires after a few check intervals. */
void load_record_report(struct endpoint *endpoint, const struct health_config *health, double load,
                        nanos now);

/* Recomputes the pool's average load every few reports. The caller holds the pool's lock. */
void load_update_average(struct pool_state *state, nanos now);

/* Records a load that came on a response, and updates the average if that is due. */
void load_record_in_band(struct endpoint *endpoint, const struct health_config *health, double load,
                         nanos now);

struct load_estimate load_estimate_of(const struct pool *pool, const struct endpoint *endpoint,
                                      nanos now);
