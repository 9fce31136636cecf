/* `burst` at once, and then the rate. It counts what was spent, which drains at the rate. */
#include "limit/meter/token_bucket.h"

#include <math.h>

/* Forgives the rounding in a sum of many small credits that should come to a whole token. */
#define ROUNDING 1e-9

/* Threads read the clock before they take their turn, so time can seem to step back. */
static double earned_in(const struct allowance *allowance, nanos span)
{
    return (double)MAX(span, 0) * (double)allowance->rate.count / (double)allowance->rate.period;
}

double bucket_used(struct meter *meter, const struct allowance *allowance, nanos now)
{
    return fmax(0, meter->spent - earned_in(allowance, now - meter->time));
}

nanos bucket_wait(struct meter *meter, const struct allowance *allowance, uint64_t ahead, nanos now)
{
    double missing =
        bucket_used(meter, allowance, now) + (double)ahead + 1 - (double)allowance->burst;
    if (missing <= ROUNDING)
        return 0;
    double wait = missing * (double)allowance->rate.period / (double)allowance->rate.count;
    return (nanos)ceil(fmin(wait, (double)LONGEST_WAIT));
}

bool bucket_charge(struct meter *meter, const struct allowance *allowance, double amount,
                   nanos lateness, nanos now)
{
    meter->spent = amount + fmax(-earned_in(allowance, lateness),
                                 meter->spent - earned_in(allowance, now - meter->time));
    meter->time = MAX(meter->time, now);
    return true;
}

void bucket_refund(struct meter *meter, const struct allowance *allowance UNUSED,
                   nanos charged_at UNUSED)
{
    meter->spent = fmax(0, meter->spent - 1);
}

void bucket_each_use(struct meter *meter, const struct allowance *allowance, nanos now,
                     use_visitor *visit, void *context)
{
    visit(now, bucket_used(meter, allowance, now), context);
}

const struct meter_kind token_bucket_meter = {
    .name = "token_bucket",
    .has_burst = true,
    .wait = bucket_wait,
    .charge = bucket_charge,
    .refund = bucket_refund,
    .used = bucket_used,
    .each_use = bucket_each_use,
};
