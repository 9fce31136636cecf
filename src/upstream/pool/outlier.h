/* Outlier detection: finds an endpoint that fails far more often than its peers. Any thread that
 * holds the pool's lock may call these. */
#pragma once

#include "upstream/pool/pool.h"

struct outlier {
    nanos ejection_time; /* 0 if the endpoint is no outlier, or too many are out already */
    double own_rate;
    double peers_rate;
};

/* Adds a failure to the endpoint's window. Starts a new window for the pool if the last has
 * ended. */
void outlier_count_failure(const struct pool *pool, struct endpoint *endpoint, nanos now);

/* In a large pool, compares the endpoint with its peers only every few failures, unless
 * `is_due`. */
struct outlier outlier_detect(const struct pool *pool, struct endpoint *endpoint, bool is_due,
                              nanos now);
