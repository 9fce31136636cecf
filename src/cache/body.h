/* Response bodies, which are reference-counted and count against their cache's size until freed. A
 * body of unknown length arrives as a chain of chunks. Any thread may retain and release a body. */
#pragma once

#include "base/registry.h"

/* The memory that one cache uses. Each allocated block holds a reference to the cache. */
struct budget {
    struct record *owner;
    _Atomic size_t used;
};

struct body {
    atomic_uint refs;
    atomic_bool is_being_compressed;
    struct budget *budget;
    _Atomic(struct body *) compressed;
    struct body *next; /* `next` and `length` change only under the fill's shard lock */
    size_t length;
    size_t capacity;
    char bytes[];
};

/* The memory that the allocator really uses for a block of `size` bytes. */
size_t budget_cost(size_t size);

/* Returns NULL if out of memory. The caller must check that the cache has space. */
void *budget_allocate(struct budget *budget, size_t size);
void budget_free(struct budget *budget, void *block, size_t size);

/* Returns an empty body with one reference, or NULL if out of memory. */
struct body *body_create(struct budget *budget, size_t capacity);

/* Both accept NULL. */
struct body *body_retain(struct body *body);
void body_release(struct body *body);

/* Whether the body may be sent without copying. That is safe only if its pages are never written
 * again, even after the body is freed. */
bool body_allows_zero_copy(const struct body *body);

static inline struct slice body_slice(const struct body *body)
{
    return (struct slice){body->bytes, body->length};
}
