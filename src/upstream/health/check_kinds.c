/* The table of every kind of health check. See check.h. */
#include "upstream/health/check.h"

#define POINT_TO_CHECK(identifier, name) [identifier] = &name##_check,

const struct check_kind *check_kind_of(const struct health_config *health)
{
    static const struct check_kind *const kinds[] = {HEALTH_TYPES(POINT_TO_CHECK)};
    return kinds[health->type];
}
