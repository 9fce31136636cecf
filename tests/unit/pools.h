/* For tests that need one of the daemon's own pools. Its backends are named a, b, c and so on. */
#pragma once

#include <stdio.h>

#include "cli/model/model.h"
#include "configs.h"
#include "upstream/pool/queue.h"

#define KEYS_PER_WEIGHT 4000

/* `weights` has a digit for each backend, or - for one that is left out. Under the range picker
 * each has KEYS_PER_WEIGHT keys for each unit of weight, in order from 0. */
static inline struct config *pool_config(const char *settings, const char *weights)
{
    struct text backends = {0};
    for (int i = 0, first_key = 0; weights[i]; i++) {
        if (weights[i] == '-')
            continue;
        int keys = (weights[i] - '0') * KEYS_PER_WEIGHT;
        text_printf(&backends, "{name: %c, address: '127.0.0.1:%d', ", 'a' + i, 9000 + i);
        if (strstr(settings, "range"))
            text_printf(&backends, "range: %d-%d},", first_key, first_key + keys - 1);
        else
            text_printf(&backends, "weight: %c},", weights[i]);
        first_key += keys;
    }
    HOLDS(!backends.failed);
    struct config *config =
        config_of("pools: {only: {%s, backends: [%s]}}\n", settings, text_string(&backends));
    text_free(&backends);
    return config;
}

static inline const struct pool *start_pool(struct model *model, const char *settings,
                                            const char *weights)
{
    HOLDS(model_start(model, pool_config(settings, weights), 0));
    return model_pool(model, "only");
}

static inline const struct pool *reload_pool(struct model *model, const char *settings,
                                             const char *weights, nanos now)
{
    struct config *config = pool_config(settings, weights);
    struct generation *generation = runtime_build(&model->runtime, config);
    config_release(config);
    HOLDS(generation);
    runtime_activate(&model->runtime, generation, now);
    runtime_sweep(&model->runtime, now);
    return model_pool(model, "only");
}

static inline struct endpoint *endpoint_at(const struct pool *pool, size_t index)
{
    return pool->backends.items[index].endpoint;
}

/* Returns 0 for backend a, 1 for b and so on, or PICK_NONE. */
static inline int index_of(const struct lease *lease)
{
    return lease->endpoint ? lease->endpoint->backend->record.name[0] - 'a' : PICK_NONE;
}

/* Makes the next try of a selection, without waiting in the queue. */
static inline struct lease try_selection(struct selection *selection, const struct pool *pool,
                                         unsigned key, nanos now)
{
    char text[16];
    selection->key = (struct slice){text, snprintf(text, sizeof text, "%u", key)};
    selection->lease = (struct lease){0};
    if (selection_must_wait(selection_submit(selection, pool, now)))
        queue_leave(selection);
    selection->key = slice_of("");
    return selection->lease;
}

/* The key is also the seed. */
static inline struct lease lease_for(const struct pool *pool, unsigned key, nanos now)
{
    struct selection selection;
    selection_init(&selection, NULL, NULL, key);
    return try_selection(&selection, pool, key, now);
}

static inline int place(const struct pool *pool, unsigned key, nanos now)
{
    struct lease lease = lease_for(pool, key, now);
    int index = index_of(&lease);
    lease_release(&lease, now);
    return index;
}

static inline void release_all(struct lease *leases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        lease_release(&leases[i], 0);
}
