/* The daemon's own pools, with no traffic and no clock, for commands that answer beforehand. */
#pragma once

#include "daemon/runtime/runtime.h"
#include "upstream/pool/selection.h"

struct model {
    struct runtime runtime;
};

/* Takes over `config`, and looks up its names. Every backend is up. Even on failure, finish it. */
bool model_start(struct model *model, struct config *config, uint64_t subset_seed);
void model_finish(struct model *model);

/* NULL if there is none. */
const struct pool *model_pool(const struct model *model, const char *name);

void model_set_verdict(struct endpoint *endpoint, enum verdict verdict);

/* Where the key goes on an idle pool, or NULL if it is refused. */
struct endpoint *model_place(const struct pool *pool, struct slice key);
