/* The fixed window: allows COUNT uses in each period of the clock. `meter->time` is the end of the
 * current window. */
#include <math.h>

#include "limit/meter/meter.h"

static double used(struct meter *meter, const struct meter_params *params, nanos now)
{
    if (now >= meter->time)
        *meter = (struct meter){.time = now - now % params->rate.period + params->rate.period};
    return (double)meter->used;
}

static nanos wait(struct meter *meter, const struct meter_params *params, uint64_t ahead, nanos now)
{
    uint64_t count = params->rate.count;
    uint64_t windows = (MIN((uint64_t)used(meter, params, now), count) + ahead) / count;
    return windows == 0 ? 0 : meter_wait_after(params, windows - 1, meter->time - now);
}

static bool charge(struct meter *meter, const struct meter_params *params, double amount,
                   nanos lateness UNUSED, nanos now)
{
    meter->used = (uint64_t)(used(meter, params, now) + round(amount));
    return true;
}

static void refund(struct meter *meter, const struct meter_params *params, nanos charged_at)
{
    meter->used -= meter->used > 0 && charged_at >= meter->time - params->rate.period;
}

static void each_use(struct meter *meter, const struct meter_params *params, nanos now,
                     use_visitor *visit, void *context)
{
    visit(now, used(meter, params, now), context);
}

const struct meter_kind fixed_window_meter = {
    .name = "fixed_window",
    .wait = wait,
    .charge = charge,
    .refund = refund,
    .used = used,
    .each_use = each_use,
};
