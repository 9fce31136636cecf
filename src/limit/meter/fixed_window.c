/* At most COUNT in each period of the clock. The meter's time is when its window ends. */
#include <math.h>

#include "limit/meter/meter.h"

static double used(struct meter *meter, const struct allowance *allowance, nanos now)
{
    if (now >= meter->time)
        *meter =
            (struct meter){.time = now - now % allowance->rate.period + allowance->rate.period};
    return (double)meter->used;
}

static nanos wait(struct meter *meter, const struct allowance *allowance, uint64_t ahead, nanos now)
{
    uint64_t count = allowance->rate.count;
    uint64_t windows = (MIN((uint64_t)used(meter, allowance, now), count) + ahead) / count;
    return windows == 0 ? 0 : meter_wait_after(allowance, windows - 1, meter->time - now);
}

static bool charge(struct meter *meter, const struct allowance *allowance, double amount,
                   nanos lateness UNUSED, nanos now)
{
    meter->used = (uint64_t)(used(meter, allowance, now) + round(amount));
    return true;
}

static void refund(struct meter *meter, const struct allowance *allowance, nanos charged_at)
{
    meter->used -= meter->used > 0 && charged_at >= meter->time - allowance->rate.period;
}

static void each_use(struct meter *meter, const struct allowance *allowance, nanos now,
                     use_visitor *visit, void *context)
{
    visit(now, used(meter, allowance, now), context);
}

const struct meter_kind fixed_window_meter = {
    .name = "fixed_window",
    .wait = wait,
    .charge = charge,
    .refund = refund,
    .used = used,
    .each_use = each_use,
};
