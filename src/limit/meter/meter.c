#include "limit/meter/meter.h"

#define POINT_TO_METER(name) &name##_meter,
const struct meter_kind *const meter_kinds[] = {METERS(POINT_TO_METER) NULL};

nanos meter_wait_after(const struct meter_params *params, uint64_t periods, nanos rest)
{
    nanos period = params->rate.period;
    return periods > (uint64_t)(MAX_METER_WAIT / period) ? MAX_METER_WAIT
                                                         : (nanos)periods * period + rest;
}
