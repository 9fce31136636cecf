/* The token bucket: allows `burst` uses at once, and after that the rate. The meter counts spent
 * tokens, and that count drains at the rate. */
#include "limit/meter/token_bucket.h"

#include <math.h>

/* The tolerance for rounding, when many small credits should add up to a whole token. */
#define ROUNDING 1e-9

/* Threads read the clock before they take the lock, so `span` can be negative. */
static double earned_in(const struct meter_params *params, nanos span)
{
    return (double)MAX(span, 0) * (double)params->rate.count / (double)params->rate.period;
}

double bucket_used(struct meter *meter, const struct meter_params *params, nanos now)
{
    return fmax(0, meter->spent - earned_in(params, now - meter->time));
}

nanos bucket_wait(struct meter *meter, const struct meter_params *params, uint64_t ahead, nanos now)
{
    double missing = bucket_used(meter, params, now) + (double)ahead + 1 - (double)params->burst;
    if (missing <= ROUNDING)
        return 0;
    double wait = missing * (double)params->rate.period / (double)params->rate.count;
    return (nanos)ceil(fmin(wait, (double)MAX_METER_WAIT));
}

bool bucket_charge(struct meter *meter, const struct meter_params *params, double amount,
                   nanos lateness, nanos now)
{
    meter->spent = amount + fmax(-earned_in(params, lateness),
                                 meter->spent - earned_in(params, now - meter->time));
    meter->time = MAX(meter->time, now);
    return true;
}

void bucket_refund(struct meter *meter, const struct meter_params *params UNUSED,
                   nanos charged_at UNUSED)
{
    meter->spent = fmax(0, meter->spent - 1);
}

void bucket_each_use(struct meter *meter, const struct meter_params *params, nanos now,
                     use_visitor *visit, void *context)
{
    visit(now, bucket_used(meter, params, now), context);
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
