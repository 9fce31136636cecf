/* The bytes of a response, counted against their cache for as long as anyone holds them. One whose
 * length is not known beforehand arrives as a chain. Any thread may hold and release one. */
#pragma once

#include "base/registry.h"

/* The memory of one cache. The cache is not freed while a block of it is held. */
struct budget {
    struct record *owner;
    _Atomic size_t used;
};

struct body {
    atomic_uint refs;
    atomic_bool is_being_compressed;
    struct budget *budget;
    _Atomic(struct body *) compressed;
    struct body *next; /* these two change only under the lock of the fill that feeds it */
    size_t length;
    size_t capacity;
    char bytes[];
};

/* What the allocator really takes for a block of that size. */
size_t budget_cost(size_t size);

/* NULL without memory. Whether there is room is for the caller to see to. */
void *budget_allocate(struct budget *budget, size_t size);
void budget_free(struct budget *budget, void *block, size_t size);

/* Empty, with one holder; or NULL. */
struct body *body_create(struct budget *budget, size_t capacity);

/* Both accept NULL. */
struct body *body_retain(struct body *body);
void body_release(struct body *body);

/* Whether its bytes may be lent to the kernel: their pages are never written again, even after the
 * body is freed. */
bool body_allows_zero_copy(const struct body *body);

static inline struct slice body_slice(const struct body *body)
{
    return (struct slice){body->bytes, body->length};
}
