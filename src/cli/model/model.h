/* A model is a set of the daemon's real pools with no sockets, health checks or clock. `where`,
 * `plan` and `simulate` use one to predict what the daemon would do. Only one thread may use it. */
#pragma once

#include "daemon/runtime/runtime.h"
#include "upstream/pool/selection.h"

struct model {
    struct runtime runtime;
};

/* Takes over `config`, looks up its DNS names and marks every backend up. Call model_finish even if
 * this fails. */
bool model_start(struct model *model, struct config *config, uint64_t subset_seed);
void model_finish(struct model *model);

/* Returns NULL if no pool has that name. */
const struct pool *model_pool(const struct model *model, const char *name);

void model_set_verdict(struct endpoint *endpoint, enum verdict verdict);

/* Returns the endpoint that an idle pool picks for the key, or NULL if the pool refuses the key. */
struct endpoint *model_place(const struct pool *pool, struct slice key);
