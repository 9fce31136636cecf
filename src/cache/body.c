#include "cache/body.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "cache/spill.h"

#define DETACHED (-1)

/* A block of at least this size shares no page with another. Such blocks still come from malloc,
 * since one mmap for each would reach the kernel's limit on mappings. */
#define MIN_PAGED_SIZE (64 << 10)

static size_t round_to_pages(size_t size)
{
    return roundup(size, (size_t)getpagesize());
}

size_t budget_cost(size_t size)
{
    return size < MIN_PAGED_SIZE ? roundup(size + 8, 16) : round_to_pages(size) + getpagesize();
}

void *budget_allocate(struct budget *budget, size_t size)
{
    void *block =
        size < MIN_PAGED_SIZE ? malloc(size) : aligned_alloc(getpagesize(), round_to_pages(size));
    if (block) {
        record_hold(budget->owner);
        budget->used += budget_cost(size);
    }
    return block;
}

void budget_free(struct budget *budget, void *block, size_t size)
{
    /* A socket may still be sending from these pages, so they are given back before the heap reuses
     * the addresses. If that fails, the block is leaked. */
    if (size < MIN_PAGED_SIZE || madvise(block, round_to_pages(size), MADV_DONTNEED) == 0) {
        free(block);
        budget->used -= budget_cost(size);
    } else {
        log_error("cache %s shrinks until a restart, since memory cannot be given back: %s; allow "
                  "madvise, and do not lock the daemon's memory",
                  budget->owner->name, strerror(errno));
    }
    record_release(budget->owner);
}

struct body *body_create(struct budget *budget, size_t capacity)
{
    struct body *body = budget_allocate(budget, sizeof *body);
    if (!body)
        return NULL;
    *body = (struct body){.refs = 1, .pins = 1, .budget = budget, .capacity = capacity};
    body->bytes = budget_allocate(budget, capacity);
    if (!body->bytes) {
        budget_free(budget, body, sizeof *body);
        return NULL;
    }
    budget->filling += budget_cost(capacity);
    return body;
}

struct body *body_create_for_file(struct budget *budget, struct open_file *file, size_t length)
{
    struct body *body = budget_allocate(budget, sizeof *body);
    if (body)
        *body = (struct body){.refs = 1, .budget = budget, .length = length, .file = file};
    else
        open_file_release(file);
    return body;
}

bool body_allows_zero_copy(const struct body *body)
{
    return body->capacity >= MIN_PAGED_SIZE;
}

static bool add_unless_zero(atomic_uint *count)
{
    unsigned seen = *count;
    while (seen > 0 && !atomic_compare_exchange_weak(count, &seen, seen + 1))
        continue;
    return seen > 0;
}

bool body_pin(struct body *body)
{
    return add_unless_zero(&body->pins);
}

void body_unpin(struct body *body)
{
    if (--body->pins == 0)
        budget_free(body->budget, body->bytes, body->capacity);
}

bool body_try_retain(struct body *body)
{
    return add_unless_zero(&body->refs);
}

struct body *body_retain(struct body *body)
{
    if (body)
        atomic_fetch_add_explicit(&body->refs, 1, memory_order_relaxed);
    return body;
}

static void free_bytes(struct body *body)
{
    for (size_t i = 0; i < LENGTH_OF(body->copies); i++)
        body_release(body->copies[i].body);
    if (!body->extent)
        body_unpin(body);
    if (body->keepers == DETACHED)
        spill_forget(body->budget->spill, body);
    else if (body->keepers == 0)
        body->budget->filling -= budget_cost(body->capacity);
}

void body_release(struct body *body)
{
    while (body && atomic_fetch_sub_explicit(&body->refs, 1, memory_order_acq_rel) == 1) {
        struct body *next = body->next;
        if (body->file)
            open_file_release(body->file);
        else
            free_bytes(body);
        budget_free(body->budget, body, sizeof *body);
        body = next;
    }
}

bool body_keep(struct body *body)
{
    if (body->file)
        return true;
    int seen = body->keepers;
    while (seen != DETACHED && !atomic_compare_exchange_weak(&body->keepers, &seen, seen + 1))
        continue;
    if (seen == 0)
        body->budget->filling -= budget_cost(body->capacity);
    return seen != DETACHED;
}

/* Detaches the body if it has just this many keepers. Returns whether it did. */
static bool detach_one(struct body *body, int keepers)
{
    if (!body || body->file || !atomic_compare_exchange_strong(&body->keepers, &keepers, DETACHED))
        return false;
    if (keepers == 0)
        body->budget->filling -= budget_cost(body->capacity);
    spill_add(body->budget->spill, body);
    return true;
}

/* A compressed copy's one keeper is the plain body. */
static void detach_copies(struct body *body)
{
    for (size_t i = 0; i < LENGTH_OF(body->copies); i++)
        detach_one(body->copies[i].body, 1);
}

static bool detach_with_copies(struct body *body, int keepers)
{
    if (!detach_one(body, keepers))
        return false;
    detach_copies(body);
    return true;
}

/* The objects that share a body have one key, so their shard's lock orders these calls. A body that
 * no client is reading is freed without becoming detached. */
void body_unkeep_and_release(struct body *body)
{
    if (body->refs == 1)
        detach_copies(body);
    else if (!body->file && !detach_with_copies(body, 1))
        body->keepers--;
    body_release(body);
}

void body_detach(struct body *body)
{
    detach_with_copies(body, 0);
}

void body_set_compressed(struct body *body, enum coding coding, struct body *copy)
{
    body_keep(copy);
    if (!atomic_compare_exchange_strong(&body_copy(body, coding)->body, &(struct body *){NULL},
                                        copy))
        body_release(copy);
    else if (body->keepers == DETACHED)
        detach_one(copy, 1);
}
