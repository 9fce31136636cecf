/* What an operator has said of single backends, over the file. For the control thread. */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "config/config.h"

#define WEIGHT_AS_IN_FILE (-1)

struct override {
    struct list link;
    enum duty duty;
    int weight;
    const char *backend;
    char pool[]; /* and then the backend's name; together they are the key */
};

struct overrides {
    struct list all;
    struct table by_key;
};

void overrides_init(struct overrides *overrides);
void overrides_free(struct overrides *overrides);

/* Never NULL: one that changes nothing, and has no `backend`, stands in. */
const struct override *overrides_find(const struct overrides *overrides, const char *pool,
                                      const char *backend);

/* With DUTY_ON and WEIGHT_AS_IN_FILE it is forgotten. False without memory. */
bool overrides_set(struct overrides *overrides, const char *pool, const char *backend,
                   enum duty duty, int weight);
