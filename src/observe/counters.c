#include "observe/counters.h"

#include <stdlib.h>
#include <string.h>

#define AS_KIND(identifier, name, cause, help) {name, cause, help},

static const struct counter_kind listener_rows[] = {LISTENER_COUNTERS(AS_KIND)};
static const struct counter_kind pool_rows[] = {POOL_COUNTERS(AS_KIND)};
static const struct counter_kind backend_rows[] = {BACKEND_COUNTERS(AS_KIND)};
static const struct counter_kind limit_rows[] = {LIMIT_COUNTERS(AS_KIND)};
static const struct counter_kind application_rows[] = {APPLICATION_COUNTERS(AS_KIND)};
static const struct counter_kind cache_rows[] = {CACHE_COUNTERS(AS_KIND)};
static const struct counter_kind links_rows[] = {LINKS_COUNTERS(AS_KIND)};

const struct counter_kinds listener_counters = {listener_rows, LENGTH_OF(listener_rows)};
const struct counter_kinds pool_counters = {pool_rows, LENGTH_OF(pool_rows)};
const struct counter_kinds backend_counters = {backend_rows, LENGTH_OF(backend_rows)};
const struct counter_kinds limit_counters = {limit_rows, LENGTH_OF(limit_rows)};
const struct counter_kinds application_counters = {application_rows, LENGTH_OF(application_rows)};
const struct counter_kinds cache_counters = {cache_rows, LENGTH_OF(cache_rows)};
const struct counter_kinds links_counters = {links_rows, LENGTH_OF(links_rows)};

size_t counter_family_size(struct counter_kinds kinds, size_t first)
{
    size_t end = first + 1;
    while (end < kinds.count && !kinds.items[end].help)
        end++;
    return end - first;
}

uint64_t counter_family_total(struct counter_kinds kinds, size_t first, const uint64_t *counts)
{
    uint64_t total = 0;
    for (size_t i = counter_family_size(kinds, first); i > 0; i--)
        total += counts[first + i - 1];
    return total;
}

bool counters_init(struct counters *counters, size_t kinds, unsigned workers)
{
    size_t row_size = roundup(kinds * sizeof(uint64_t), CACHE_LINE);
    void *cells = aligned_alloc(CACHE_LINE, row_size * workers);
    if (!cells)
        return false;
    memset(cells, 0, row_size * workers);
    *counters = (struct counters){cells, row_size / sizeof(uint64_t), workers};
    return true;
}

void counters_free(struct counters *counters)
{
    free((void *)counters->cells);
    counters->cells = NULL;
}

void counters_read(const struct counters *counters, size_t kinds, uint64_t *totals)
{
    memset(totals, 0, kinds * sizeof *totals);
    for (size_t worker = 0; worker < counters->workers; worker++) {
        const _Atomic uint64_t *row = &counters->cells[worker * counters->stride];
        for (size_t i = 0; i < kinds; i++)
            totals[i] += atomic_load_explicit(&row[i], memory_order_relaxed);
    }
}
