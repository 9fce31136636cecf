#include "base/table.h"

#include <stdlib.h>

#include "base/hash.h"

struct table_slot {
    struct slice key;
    void *value;
};

/* The slot that holds `key`, or the empty one where it belongs. */
static struct table_slot *find(const struct table *table, struct slice key)
{
    size_t mask = table->capacity - 1;
    size_t at = hash_bytes(key) & mask;
    while (table->slots[at].value && !slice_equal(table->slots[at].key, key))
        at = (at + 1) & mask;
    return &table->slots[at];
}

static bool grow(struct table *table)
{
    struct table larger = {.capacity = table->capacity ? table->capacity * 2 : 8};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < table->capacity; i++) {
        if (table->slots[i].value)
            *find(&larger, table->slots[i].key) = table->slots[i];
    }
    free(table->slots);
    table->slots = larger.slots;
    table->capacity = larger.capacity;
    return true;
}

void *table_get(const struct table *table, struct slice key)
{
    return table->count > 0 ? find(table, key)->value : NULL;
}

bool table_put(struct table *table, struct slice key, void *value)
{
    if (table->count >= table->capacity / 4 * 3 && !grow(table))
        return false;
    struct table_slot *slot = find(table, key);
    table->count += slot->value == NULL;
    *slot = (struct table_slot){key, value};
    return true;
}

void table_remove(struct table *table, struct slice key)
{
    if (!table_get(table, key))
        return;
    struct table_slot *hole = find(table, key);
    hole->value = NULL;
    table->count--;

    /* Entries that probed past the emptied slot must be inserted again to stay reachable. */
    size_t mask = table->capacity - 1;
    for (size_t at = (hole - table->slots + 1) & mask; table->slots[at].value;
         at = (at + 1) & mask) {
        struct table_slot moved = table->slots[at];
        table->slots[at].value = NULL;
        *find(table, moved.key) = moved;
    }
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
