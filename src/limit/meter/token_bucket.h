/* The token bucket's functions, which the leaky bucket shares. */
#pragma once

#include "limit/meter/meter.h"

nanos bucket_wait(struct meter *, const struct meter_params *, uint64_t ahead, nanos now);
bool bucket_charge(struct meter *, const struct meter_params *, double amount, nanos lateness,
                   nanos now);
void bucket_refund(struct meter *, const struct meter_params *, nanos charged_at);
double bucket_used(struct meter *, const struct meter_params *, nanos now);
void bucket_each_use(struct meter *, const struct meter_params *, nanos now, use_visitor *,
                     void *context);
