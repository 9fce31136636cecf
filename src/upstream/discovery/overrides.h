/* The weights and states that an operator has set for single backends, which override the
 * configuration. Only the control thread may call these. */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "config/config.h"

#define WEIGHT_AS_IN_FILE (-1)

struct override {
    struct list link;
    enum admin_state admin_state;
    int weight;
    const char *backend;
    char pool[]; /* followed by the backend's name; together they are the key */
};

struct overrides {
    struct list all;
    struct table by_key;
};

void overrides_init(struct overrides *overrides);
void overrides_free(struct overrides *overrides);

/* Never returns NULL. If there is no override, returns one that changes nothing and has no
 * `backend`. */
const struct override *overrides_find(const struct overrides *overrides, const char *pool,
                                      const char *backend);

/* ADMIN_STATE_ENABLED with WEIGHT_AS_IN_FILE removes the override. Returns false without memory. */
bool overrides_set(struct overrides *overrides, const char *pool, const char *backend,
                   enum admin_state admin_state, int weight);
