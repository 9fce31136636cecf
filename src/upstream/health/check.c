#include "upstream/health/check.h"

#include <stdio.h>

static void write_nothing(const struct health_config *health UNUSED,
                          const struct backend_config *backend UNUSED, struct text *out UNUSED)
{
}

static bool pass_at_once(const struct health_config *health UNUSED, struct slice answer UNUSED,
                         bool is_all UNUSED, struct finding *finding)
{
    return conclude(finding, true, "connected");
}

const struct check_kind tcp_check = {.write_request = write_nothing, .judge = pass_at_once};

#define POINT_TO_CHECK(identifier, name) [identifier] = &name##_check,

const struct check_kind *check_kind_of(const struct health_config *health)
{
    static const struct check_kind *const kinds[] = {HEALTH_TYPES(POINT_TO_CHECK)};
    return health->protocol == PROTOCOL_HTTP2 ? &http2_check : kinds[health->type];
}

bool conclude(struct finding *finding, bool passed, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->reason, sizeof finding->reason, format, arguments);
    va_end(arguments);
    finding->passed = passed;
    return true;
}
