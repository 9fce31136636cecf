/* The sliding window: divides the period into cells, and allows COUNT uses in the latest period's
 * cells. `meter->time` is the number of the newest cell. */
#include <math.h>
#include <stdlib.h>

#include "limit/meter/meter.h"

struct window {
    uint64_t total;
    uint32_t counts[];
};

static int64_t cell_at(const struct meter_params *params, nanos time)
{
    return (int64_t)((__int128)time * params->cells / params->rate.period);
}

static nanos start_of(const struct meter_params *params, int64_t cell)
{
    return (nanos)(((__int128)cell * params->rate.period + params->cells - 1) / params->cells);
}

/* Also clears the cells that have expired. */
static double used(struct meter *meter, const struct meter_params *params, nanos now)
{
    struct window *window = meter->heap;
    int64_t newest = MAX(meter->time, cell_at(params, now));
    for (int64_t cell = meter->time + 1; window && window->total > 0 && cell <= newest; cell++) {
        window->total -= window->counts[cell % params->cells];
        window->counts[cell % params->cells] = 0;
    }
    meter->time = newest;
    return window ? (double)window->total : 0;
}

static nanos wait(struct meter *meter, const struct meter_params *params, uint64_t ahead, nanos now)
{
    uint64_t count = params->rate.count;
    uint64_t remaining = (uint64_t)used(meter, params, now);
    const struct window *window = meter->heap;
    int64_t cell = meter->time;
    while (remaining + ahead % count >= count)
        remaining -= window->counts[++cell % params->cells];
    if (cell == meter->time && ahead < count)
        return 0;
    /* A use expires one period after the start of its cell, not one period from now. */
    return meter_wait_after(params, ahead / count, start_of(params, cell) - now);
}

static bool charge(struct meter *meter, const struct meter_params *params, double amount,
                   nanos lateness UNUSED, nanos now)
{
    used(meter, params, now);
    if (!meter->heap)
        meter->heap = calloc(1, sizeof(struct window) + params->cells * sizeof(uint32_t));
    struct window *window = meter->heap;
    if (!window)
        return false;
    uint32_t *count = &window->counts[meter->time % params->cells];
    uint32_t added = (uint32_t)fmin(round(amount), UINT32_MAX - *count);
    *count += added;
    window->total += added;
    return true;
}

static void refund(struct meter *meter, const struct meter_params *params, nanos charged_at)
{
    struct window *window = meter->heap;
    int64_t cell = cell_at(params, charged_at);
    if (window && cell > meter->time - params->cells && window->counts[cell % params->cells] > 0) {
        window->counts[cell % params->cells]--;
        window->total--;
    }
}

static void each_use(struct meter *meter, const struct meter_params *params, nanos now,
                     use_visitor *visit, void *context)
{
    if (used(meter, params, now) == 0)
        return;
    const struct window *window = meter->heap;
    for (int64_t cell = MAX(0, meter->time - params->cells + 1); cell <= meter->time; cell++) {
        if (window->counts[cell % params->cells] > 0)
            visit(MIN(now, start_of(params, cell + 1) - 1), window->counts[cell % params->cells],
                  context);
    }
}

const struct meter_kind sliding_window_meter = {
    .name = "sliding_window",
    .has_heap = true,
    .has_cells = true,
    .wait = wait,
    .charge = charge,
    .refund = refund,
    .used = used,
    .each_use = each_use,
};
