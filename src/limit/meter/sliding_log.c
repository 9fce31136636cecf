/* The sliding log: allows COUNT uses in any span of one period. It keeps the time of each use in a
 * ring buffer that grows on demand. */
#include <math.h>
#include <stdlib.h>

#include "limit/meter/meter.h"

#define INITIAL_CAPACITY 2

struct log {
    uint32_t capacity;
    uint32_t first;
    uint32_t count;
    nanos times[];
};

static nanos *time_at(struct log *log, size_t index)
{
    return &log->times[(log->first + index) % log->capacity];
}

static void drop_oldest(struct log *log, size_t count)
{
    log->first = (log->first + count) % log->capacity;
    log->count -= count;
}

static size_t count_until(struct log *log, nanos time)
{
    size_t low = 0;
    for (size_t high = log->count > 0 && *time_at(log, 0) <= time ? log->count : 0; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (*time_at(log, middle) <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* `meter->time` is the latest time seen, from which a refund can tell whether its use has
 * expired. */
static double used(struct meter *meter, const struct meter_params *params, nanos now)
{
    struct log *log = meter->heap;
    meter->time = MAX(meter->time, now);
    if (!log)
        return 0;
    drop_oldest(log, count_until(log, now - params->rate.period));
    return log->count;
}

static nanos wait(struct meter *meter, const struct meter_params *params, uint64_t ahead, nanos now)
{
    uint64_t count = params->rate.count;
    uint64_t before = (uint64_t)used(meter, params, now) + ahead % count;
    nanos rest =
        before < count ? 0 : *time_at(meter->heap, before - count) + params->rate.period - now;
    return meter_wait_after(params, ahead / count, rest);
}

static bool reserve_slot(struct meter *meter, uint64_t max)
{
    struct log *old = meter->heap;
    if (old && old->count >= max)
        drop_oldest(old, 1);
    if (old && old->count < old->capacity)
        return true;
    uint32_t capacity = MIN(max, old ? 2 * old->capacity : INITIAL_CAPACITY);
    struct log *log = malloc(sizeof *log + capacity * sizeof(nanos));
    if (!log)
        return false;
    *log = (struct log){.capacity = capacity, .count = old ? old->count : 0};
    for (size_t i = 0; i < log->count; i++)
        log->times[i] = *time_at(old, i);
    free(old);
    meter->heap = log;
    return true;
}

static bool charge(struct meter *meter, const struct meter_params *params, double amount,
                   nanos lateness UNUSED, nanos now)
{
    used(meter, params, now);
    for (uint64_t left = MIN((uint64_t)round(amount), params->rate.count); left > 0; left--) {
        if (!reserve_slot(meter, params->rate.count))
            return false;
        struct log *log = meter->heap;
        *time_at(log, log->count++) = meter->time;
    }
    return true;
}

/* The use was logged at `charged_at`, or at a later time that another thread had just seen. */
static void refund(struct meter *meter, const struct meter_params *params, nanos charged_at)
{
    struct log *log = meter->heap;
    if (!log || meter->time - charged_at >= params->rate.period)
        return;
    size_t at = MAX(count_until(log, charged_at - 1) + 1, count_until(log, charged_at)) - 1;
    if (at >= log->count)
        return;
    for (log->count--; at < log->count; at++)
        *time_at(log, at) = *time_at(log, at + 1);
}

static void each_use(struct meter *meter, const struct meter_params *params, nanos now,
                     use_visitor *visit, void *context)
{
    size_t count = (size_t)used(meter, params, now);
    for (size_t i = 0; i < count; i++)
        visit(*time_at(meter->heap, i), 1, context);
}

const struct meter_kind sliding_log_meter = {
    .name = "sliding_log",
    .has_heap = true,
    .max_count = 10000000,
    .wait = wait,
    .charge = charge,
    .refund = refund,
    .used = used,
    .each_use = each_use,
};
