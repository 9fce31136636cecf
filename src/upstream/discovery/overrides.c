#include "upstream/discovery/overrides.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_KEY_LENGTH 2048

void overrides_init(struct overrides *overrides)
{
    *overrides = (struct overrides){0};
    list_init(&overrides->all);
}

void overrides_free(struct overrides *overrides)
{
    LIST_EACH (node, &overrides->all)
        free(CONTAINER_OF(node, struct override, link));
    table_free(&overrides->by_key);
}

static struct slice key_for(const char *pool, const char *backend, char buffer[MAX_KEY_LENGTH])
{
    int length = snprintf(buffer, MAX_KEY_LENGTH, "%.1000s%c%.1000s", pool, '\0', backend);
    return (struct slice){buffer, length + 1};
}

const struct override *overrides_find(const struct overrides *overrides, const char *pool,
                                      const char *backend)
{
    static const struct override none = {.admin_state = ADMIN_STATE_ENABLED,
                                         .weight = WEIGHT_AS_IN_FILE};
    char buffer[MAX_KEY_LENGTH];
    const struct override *found =
        overrides->by_key.count > 0 ? table_get(&overrides->by_key, key_for(pool, backend, buffer))
                                    : NULL;
    return found ? found : &none;
}

static struct override *add(struct overrides *overrides, struct slice key)
{
    struct override *override = malloc(sizeof *override + key.length);
    if (!override ||
        !table_put(&overrides->by_key,
                   (struct slice){memcpy(override->pool, key.data, key.length), key.length},
                   override)) {
        free(override);
        return NULL;
    }
    override->backend = override->pool + strlen(override->pool) + 1;
    list_append(&overrides->all, &override->link);
    return override;
}

bool overrides_set(struct overrides *overrides, const char *pool, const char *backend,
                   enum admin_state admin_state, int weight)
{
    char buffer[MAX_KEY_LENGTH];
    struct slice key = key_for(pool, backend, buffer);
    struct override *override = table_get(&overrides->by_key, key);
    if (admin_state == ADMIN_STATE_ENABLED && weight == WEIGHT_AS_IN_FILE) {
        if (override) {
            table_remove(&overrides->by_key, key);
            list_remove(&override->link);
        }
        free(override);
        return true;
    }
    if (!override && !(override = add(overrides, key)))
        return false;
    override->admin_state = admin_state;
    override->weight = weight;
    return true;
}
