#include "limit/meter/meter.h"

#define POINT_TO_METER(name) &name##_meter,
const struct meter_kind *const meter_kinds[] = {METERS(POINT_TO_METER) NULL};

nanos meter_wait_after(const struct allowance *allowance, uint64_t periods, nanos rest)
{
    nanos period = allowance->rate.period;
    return periods > (uint64_t)(LONGEST_WAIT / period) ? LONGEST_WAIT
                                                       : (nanos)periods * period + rest;
}
