/* The flags of simulate, as values. */
#pragma once

#include "cli/command.h"
#include "cli/model/simulation.h"

struct study {
    struct scenario scenario;
    size_t balancers;
};

/* False after saying which flag is wrong. `backends` has room for the pool's. */
bool study_read(const struct invocation *invocation, const struct pool_config *pool,
                struct modelled_backend *backends, struct study *study);
