/* The TCP check, which passes as soon as it has connected. */
#include "upstream/health/check.h"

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
