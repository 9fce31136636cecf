#include "limit/meter/meter.h"

#define POINT_TO_METER(name) &name##_meter,
const struct meter_kind *const meter_kinds[] = {METERS(POINT_TO_METER) NULL};
