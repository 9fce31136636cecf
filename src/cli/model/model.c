#include "cli/model/model.h"

#include "upstream/pool/share.h"

bool model_start(struct model *model, struct config *config, uint64_t subset_seed)
{
    ARRAY_EACH (pool, config->pools)
        pool->health.section.is_present = false;
    runtime_init(&model->runtime, 1, NULL);
    model->runtime.subset_seed = subset_seed;
    model->runtime.assumes_names_resolve = true;
    if (discovery_configure(&model->runtime.discovery, config))
        discovery_settle(&model->runtime.discovery);
    struct generation *generation = runtime_build(&model->runtime, config);
    config_release(config);
    if (generation)
        runtime_activate(&model->runtime, generation, 0);
    return generation != NULL;
}

void model_finish(struct model *model)
{
    runtime_finish(&model->runtime);
}

const struct pool *model_pool(const struct model *model, const char *name)
{
    ARRAY_EACH (pool, model->runtime.current->pools) {
        if (strcmp(pool->config->section.name, name) == 0)
            return pool;
    }
    return NULL;
}

void model_set_verdict(struct endpoint *endpoint, enum verdict verdict)
{
    endpoint->verdict = verdict;
    share_recount(endpoint->backend->pool);
}

struct endpoint *model_place(const struct pool *pool, struct slice key)
{
    struct selection selection;
    selection_init(&selection, NULL, NULL, 0);
    struct arena arena = {0};
    selection.key = key_normalise(pool->config->hash_key.kind, key, &arena);
    selection_submit(&selection, pool, 0);
    struct endpoint *endpoint = selection.lease.endpoint;
    lease_release(&selection.lease, 0);
    arena_free(&arena);
    return endpoint;
}
