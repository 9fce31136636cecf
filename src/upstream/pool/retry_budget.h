/* Caps retries at a share of recent requests plus a floor, so that they cannot multiply the load on
 * a pool that is already failing. A zeroed budget is ready. The caller does the locking. */
#pragma once

#include "base/units.h"

struct retry_budget {
    double balance;
    uint64_t requests_seen;
    nanos updated_at;
};

/* `requests` is the running total. Returns whether a retry may be made. */
bool retry_budget_spend(struct retry_budget *budget, struct fraction fraction, struct rate floor,
                        uint64_t requests, nanos now);
