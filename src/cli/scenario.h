/* The flags of simulate, as values. */
#pragma once

#include "cli/command.h"
#include "cli/model/simulation.h"

struct simulate_options {
    struct scenario scenario;
    size_t balancers;
};

/* False after saying which flag is wrong. `backends` has room for the pool's. */
bool simulate_options_read(const struct invocation *invocation, const struct pool_config *pool,
                           struct modelled_backend *backends, struct simulate_options *options);
