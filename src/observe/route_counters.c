#include "observe/route_counters.h"

#include <stdlib.h>

/* A cell has its counter's number in the low bits and the count above them. Zero is a free cell. */
#define COUNTER_BITS 10
#define COUNTER_MASK ((1u << COUNTER_BITS) - 1)
#define CELLS_PER_BLOCK 12
#define MICROSECONDS_PER_UNIT_OF_WORK 100000

_Static_assert(ROUTE_COUNTER_COUNT <= COUNTER_MASK, "a cell has room for every counter's number");

struct block {
    _Atomic uint64_t cells[CELLS_PER_BLOCK];
    struct block *_Atomic next;
};

/* With malloc's header, this takes 128 bytes. */
struct route_row {
    _Atomic uint64_t requests;
    _Atomic uint64_t latency_sum;
    struct block first;
};

bool route_counters_init(struct route_counters *counters, unsigned workers)
{
    counters->rows = calloc(workers, sizeof *counters->rows);
    counters->workers = counters->rows ? workers : 0;
    return counters->rows != NULL;
}

void route_counters_free(struct route_counters *counters)
{
    for (unsigned i = 0; i < counters->workers; i++) {
        struct route_row *row = counters->rows[i];
        for (struct block *block = row ? row->first.next : NULL, *next; block; block = next) {
            next = block->next;
            free(block);
        }
        free(row);
    }
    free((void *)counters->rows);
    *counters = (struct route_counters){0};
}

/* Returns NULL when memory runs out. */
static struct route_row *own_row(struct route_counters *counters, unsigned worker)
{
    struct route_row *row = LOAD_RELAXED(counters->rows[worker]);
    if (!row) {
        row = calloc(1, sizeof *row);
        atomic_store_explicit(&counters->rows[worker], row, memory_order_release);
    }
    return row;
}

static void add_to_cell(struct block *block, unsigned counter, uint64_t amount)
{
    while (block) {
        for (size_t i = 0; i < CELLS_PER_BLOCK; i++) {
            uint64_t cell = LOAD_RELAXED(block->cells[i]);
            if ((cell & COUNTER_MASK) == counter || cell == 0) {
                STORE_RELAXED(block->cells[i], (cell | counter) + (amount << COUNTER_BITS));
                return;
            }
        }
        if (!LOAD_RELAXED(block->next))
            atomic_store_explicit(&block->next, calloc(1, sizeof *block), memory_order_release);
        block = LOAD_RELAXED(block->next);
    }
}

void route_counters_add(struct route_counters *counters, unsigned worker, unsigned counter,
                        uint64_t amount)
{
    struct route_row *row = own_row(counters, worker);
    if (!row)
        return;
    if (counter == LISTENER_REQUESTS)
        STORE_RELAXED(row->requests, LOAD_RELAXED(row->requests) + amount);
    else if (counter == ROUTE_LATENCY_SUM)
        STORE_RELAXED(row->latency_sum, LOAD_RELAXED(row->latency_sum) + amount);
    else
        add_to_cell(&row->first, counter, amount);
}

void route_counters_add_latency(struct route_counters *counters, unsigned worker,
                                struct histogram_sample latency)
{
    route_counters_add(counters, worker, ROUTE_FIRST_BUCKET + latency.bucket, 1);
    route_counters_add(counters, worker, ROUTE_LATENCY_SUM, latency.microseconds);
}

void route_counters_sum(const struct route_counters *counters, struct route_totals *totals)
{
    for (unsigned worker = 0; worker < counters->workers; worker++) {
        const struct route_row *row = counters->rows[worker];
        if (!row)
            continue;
        totals->cells[LISTENER_REQUESTS] += LOAD_RELAXED(row->requests);
        totals->cells[ROUTE_LATENCY_SUM] += LOAD_RELAXED(row->latency_sum);
        for (const struct block *block = &row->first; block; block = block->next) {
            for (size_t i = 0; i < CELLS_PER_BLOCK; i++) {
                uint64_t cell = LOAD_RELAXED(block->cells[i]);
                if (cell == 0)
                    break;
                totals->cells[cell & COUNTER_MASK] += cell >> COUNTER_BITS;
            }
        }
    }
}

uint64_t route_counters_work(const struct route_counters *counters)
{
    uint64_t work = 0;
    for (unsigned worker = 0; worker < counters->workers; worker++) {
        const struct route_row *row = counters->rows[worker];
        if (!row)
            continue;
        /* A TCP route has no requests. Its first cell is that of its connections. */
        uint64_t requests = LOAD_RELAXED(row->requests);
        work += requests > 0 ? requests : LOAD_RELAXED(row->first.cells[0]) >> COUNTER_BITS;
        work += LOAD_RELAXED(row->latency_sum) / MICROSECONDS_PER_UNIT_OF_WORK;
    }
    return work;
}

void route_totals_add(struct route_totals *totals, const struct route_totals *more)
{
    for (size_t i = 0; i < ROUTE_COUNTER_COUNT; i++)
        totals->cells[i] += more->cells[i];
}

void route_totals_subtract(struct route_totals *totals, const struct route_totals *less)
{
    for (size_t i = 0; i < ROUTE_COUNTER_COUNT; i++)
        totals->cells[i] -= less->cells[i];
}

bool route_totals_are_zero(const struct route_totals *totals)
{
    static const struct route_totals zero;
    return memcmp(totals, &zero, sizeof zero) == 0;
}
