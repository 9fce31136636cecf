#include "base/registry.h"

#include <assert.h>
#include <stdlib.h>

void registry_init(struct registry *registry, size_t record_size,
                   void (*finish)(struct record *record))
{
    *registry = (struct registry){.record_size = record_size, .finish = finish};
    list_init(&registry->records);
}

static void destroy(struct registry *registry, struct record *record)
{
    if (registry->finish)
        registry->finish(record);
    free(record->name);
    free(record);
}

void *registry_hold(struct registry *registry, const char *name,
                    bool (*start)(struct record *record, void *context), void *context)
{
    struct record *record = table_get(&registry->by_name, slice_of(name));
    if (!record) {
        record = calloc(1, registry->record_size);
        if (!record)
            return NULL;
        record->name = strdup(name);
        if (!record->name || (start && !start(record, context)) ||
            !table_put(&registry->by_name, slice_of(record->name), record)) {
            destroy(registry, record);
            return NULL;
        }
        list_append(&registry->records, &record->link);
    }
    record_hold(record);
    return record;
}

void registry_sweep(struct registry *registry)
{
    LIST_EACH (node, &registry->records) {
        struct record *record = RECORD_AT(node, struct record);
        if (atomic_load_explicit(&record->holders, memory_order_acquire) > 0)
            continue;
        table_remove(&registry->by_name, slice_of(record->name));
        list_remove(node);
        destroy(registry, record);
    }
}

void registry_free(struct registry *registry)
{
    if (registry->record_size == 0)
        return;
    registry_sweep(registry);
    assert(list_is_empty(&registry->records));
    table_free(&registry->by_name);
}

static void release_record(void *record)
{
    record_release(record);
}

void record_hold_in(struct record *record, struct arena *arena)
{
    record_hold(record);
    arena_adopt(arena, record, release_record);
}
