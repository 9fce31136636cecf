/* The leaky bucket: spaces requests evenly, as a token bucket that holds one token. Its `burst` is
 * how many requests may queue. */
#include "limit/meter/token_bucket.h"

static nanos wait(struct meter *meter, const struct meter_params *params, uint64_t ahead, nanos now)
{
    return bucket_wait(meter, &(struct meter_params){params->rate, .burst = 1}, ahead, now);
}

const struct meter_kind leaky_bucket_meter = {
    .name = "leaky_bucket",
    .has_burst = true,
    .spaces_evenly = true,
    .wait = wait,
    .charge = bucket_charge,
    .refund = bucket_refund,
    .used = bucket_used,
    .each_use = bucket_each_use,
};
