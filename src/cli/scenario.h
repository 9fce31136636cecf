/* Parses the flags of `simulate` into a scenario. Only the main thread calls it. */
#pragma once

#include "cli/command.h"
#include "cli/model/workload.h"

struct simulate_options {
    struct scenario scenario;
    size_t balancers;
};

/* Returns false after printing which flag is wrong. `backends` must have an element for each
 * backend of the pool. */
bool simulate_options_read(const struct invocation *invocation, const struct pool_config *pool,
                           struct backend_scenario *backends, struct simulate_options *options);
