#include "upstream/health/check.h"

#include <stdio.h>

static void write_nothing(const struct health_config *health UNUSED,
                          const struct backend_config *backend UNUSED, struct text *out UNUSED)
{
}

static bool pass_at_once(const struct health_config *health UNUSED, struct slice response UNUSED,
                         bool is_final UNUSED, struct check_outcome *outcome)
{
    return check_finish(outcome, true, "connected");
}

const struct check_kind tcp_check = {.write_request = write_nothing, .evaluate = pass_at_once};

#define POINT_TO_CHECK(identifier, name) [identifier] = &name##_check,

const struct check_kind *check_kind_of(const struct health_config *health)
{
    static const struct check_kind *const kinds[] = {HEALTH_TYPES(POINT_TO_CHECK)};
    return kinds[health->type];
}

bool check_finish(struct check_outcome *outcome, bool passed, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->reason, sizeof outcome->reason, format, arguments);
    va_end(arguments);
    outcome->passed = passed;
    return true;
}
