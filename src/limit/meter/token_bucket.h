/* For the leaky bucket, which keeps the same account. */
#pragma once

#include "limit/meter/meter.h"

nanos bucket_wait(struct meter *, const struct allowance *, uint64_t ahead, nanos now);
bool bucket_charge(struct meter *, const struct allowance *, double amount, nanos lateness,
                   nanos now);
void bucket_refund(struct meter *, const struct allowance *, nanos charged_at);
double bucket_used(struct meter *, const struct allowance *, nanos now);
void bucket_each_use(struct meter *, const struct allowance *, nanos now, use_visitor *,
                     void *context);
