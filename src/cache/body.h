/* Response bodies, which are reference-counted and count against their cache's size while they are
 * in memory. A body of unknown length arrives as a chain of chunks. Any thread may call these.
 *
 * A body is new while it is being filled, and kept while a stored object has it. A body that the
 * cache has no more use for, but that a client may still be reading, is detached for the rest of
 * its life. A detached body's bytes may be moved to a file at any time; see spill.h.
 *
 * A hit from disk has a body that is never in memory, but stands for a part of the object's file.
 * Such a body has none of those states. */
#pragma once

#include "base/clock.h"
#include "base/registry.h"
#include "http/coding.h"
#include "io/open_file.h"

/* The memory that one cache uses. Each allocated block holds a reference to the cache. */
struct budget {
    struct record *owner;
    struct spill *spill;
    _Atomic size_t used;
    _Atomic size_t filling;  /* the part of `used` that is the bytes of new bodies */
    _Atomic size_t detached; /* the same for detached bodies; changed only by spill.c */
};

/* A body's compressed copy in one coding. */
struct body_copy {
    _Atomic(struct body *) body; /* NULL until the copy is complete */
    _Atomic nanos grew_at;       /* when a client last added to an unfinished copy, or 0 */
};

struct body {
    atomic_uint refs;
    atomic_uint pins;   /* on `bytes`; the body has one of its own until it is spilled */
    atomic_int keepers; /* how many stored objects have the body; -1 for a detached body */
    struct budget *budget;
    struct body_copy copies[CODING_COUNT - 1];
    struct body *next; /* `next` and `length` change only under the fill's shard lock */
    size_t length;
    size_t capacity;
    char *bytes;               /* needs a pin, if the body may be detached */
    struct list detached_link; /* under the spill's lock */
    struct extent *extent;     /* where the bytes are in the spill file, once body_pin fails */
    struct open_file *file;    /* the object's file, for a body that is never in memory */
};

/* The memory that the allocator really uses for a block of `size` bytes. */
size_t budget_cost(size_t size);

/* Returns NULL if out of memory. The caller must check that the cache has space. */
void *budget_allocate(struct budget *budget, size_t size);
void budget_free(struct budget *budget, void *block, size_t size);

static inline size_t body_cost(size_t capacity)
{
    return budget_cost(sizeof(struct body)) + budget_cost(capacity);
}

/* Returns an empty body with one reference, or NULL if out of memory. */
struct body *body_create(struct budget *budget, size_t capacity);

/* The same for the body of an object's file. It takes over the caller's use of the file. */
struct body *body_create_for_file(struct budget *budget, struct open_file *file, size_t length);

/* Both accept NULL. */
struct body *body_retain(struct body *body);
void body_release(struct body *body);

/* Retains a body unless its last reference is already being released. */
bool body_try_retain(struct body *body);

/* Holds the body's bytes in memory until body_unpin, or returns false if they have been spilled. A
 * pin must not be held while waiting for a client. */
bool body_pin(struct body *body);
void body_unpin(struct body *body);

/* Counts one more stored object that has the body. Returns false for a detached body. */
bool body_keep(struct body *body);

/* Undoes body_keep, and releases a reference. The last keeper leaves the body detached. */
void body_unkeep_and_release(struct body *body);

/* Detaches a new body, and leaves any other body as it is. Nothing may write to the body
 * afterwards. */
void body_detach(struct body *body);

/* `coding` must not be CODING_IDENTITY. */
static inline struct body_copy *body_copy(struct body *body, enum coding coding)
{
    return &body->copies[coding - 1];
}

/* Gives a body a compressed copy, unless it has one, and takes over the reference to `copy`. */
void body_set_compressed(struct body *body, enum coding coding, struct body *copy);

/* Whether the body may be sent without copying. That is safe only if its pages are never written
 * again, even after the body is freed. */
bool body_allows_zero_copy(const struct body *body);

static inline struct slice body_slice(const struct body *body)
{
    return (struct slice){body->bytes, body->length};
}
