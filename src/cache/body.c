#include "cache/body.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"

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
    /* A socket may still be sending from these pages, so they are detached before the heap reuses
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
    struct body *body = budget_allocate(budget, sizeof *body + capacity);
    if (body)
        *body = (struct body){.refs = 1, .budget = budget, .capacity = capacity};
    return body;
}

bool body_allows_zero_copy(const struct body *body)
{
    return sizeof *body + body->capacity >= MIN_PAGED_SIZE;
}

struct body *body_retain(struct body *body)
{
    if (body)
        atomic_fetch_add_explicit(&body->refs, 1, memory_order_relaxed);
    return body;
}

void body_release(struct body *body)
{
    while (body && atomic_fetch_sub_explicit(&body->refs, 1, memory_order_acq_rel) == 1) {
        struct body *next = body->next;
        body_release(body->compressed);
        budget_free(body->budget, body, sizeof *body + body->capacity);
        body = next;
    }
}
