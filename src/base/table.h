/* A hash table from bytes to pointers, for keys that the operator chooses. It owns neither keys nor
 * values. A zeroed table is empty. One thread at a time. */
#pragma once

#include "base/slice.h"

struct table {
    struct table_slot *slots;
    size_t capacity;
    size_t count;
};

void *table_get(const struct table *table, struct slice key);

/* Adds or replaces an entry. `value` must not be NULL. Returns false if memory ran out. */
bool table_put(struct table *table, struct slice key, void *value);

void table_remove(struct table *table, struct slice key);
void table_free(struct table *table);
