/* Finding a server that fails far more often than its peers. The caller holds the pool's lock. */
#pragma once

#include "upstream/pool/pool.h"

struct outlier {
    nanos ejection_time; /* 0 if the server is no outlier, or cannot be spared */
    double own_rate;
    double peers_rate;
};

/* Counts one failure. */
void outlier_count_failure(const struct pool *pool, struct endpoint *endpoint, nanos now);

/* In a large pool it looks only after every few failures, unless it `is_due`. */
struct outlier outlier_detect(const struct pool *pool, struct endpoint *endpoint, bool is_due,
                              nanos now);
