/* Named records that outlive a reload.
 *
 * One thread owns a registry, and only that thread finds, adds and frees records. Any thread that
 * holds a record may hold it again or release it. Releasing never frees a record; the owner's next
 * sweep does. So workers never do the freeing, and a reload that fails half way is undone by
 * releasing and sweeping. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/list.h"
#include "base/macros.h"
#include "base/table.h"

/* Must be the first member of any struct that a registry keeps. */
struct record {
    atomic_uint holders;
    char *name;
    struct list link;
};

struct registry {
    struct table by_name;
    struct list records; /* oldest first */
    size_t record_size;
    void (*finish)(struct record *record); /* frees what a record owns; accepts a zeroed one */
};

#define RECORD_AT(node, type) ((type *)CONTAINER_OF(node, struct record, link))

void registry_init(struct registry *registry, size_t record_size,
                   void (*finish)(struct record *record));

/* Holds the record with that name. If there is none, creates a zeroed one and calls `start`, which
 * may be NULL. Returns NULL if memory ran out or `start` failed. */
void *registry_hold(struct registry *registry, const char *name,
                    bool (*start)(struct record *record, void *context), void *context);

void registry_sweep(struct registry *registry);

/* Every record must have been released. */
void registry_free(struct registry *registry);

/* Holds a record until the arena is freed. If memory runs out, the arena's `failed` is set. */
void record_hold_in(struct record *record, struct arena *arena);

static inline void record_hold(struct record *record)
{
    atomic_fetch_add_explicit(&record->holders, 1, memory_order_relaxed);
}

static inline void record_release(struct record *record)
{
    atomic_fetch_sub_explicit(&record->holders, 1, memory_order_release);
}
