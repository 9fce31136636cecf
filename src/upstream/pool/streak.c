#include "upstream/pool/streak.h"

#include "upstream/pool/comparison.h"

void streak_describe(const struct endpoint *endpoint, struct text *out)
{
    unsigned streak = endpoint->failure_streak;
    text_printf(out, "%u tr%s in a row failed: %s", streak, streak == 1 ? "y" : "ies",
                text_string(&endpoint->last_failure));
}

void streak_end(struct endpoint *endpoint)
{
    endpoint->failure_streak = 0;
    endpoint->is_failing = false;
    endpoint->is_in_outage = false;
    endpoint->has_warned = false;
    comparison_reset(endpoint, SPAN_STREAK);
}

void streak_reset(struct endpoint *endpoint)
{
    streak_end(endpoint);
    endpoint->ejected_until = 0;
    endpoint->backoff = 0;
    endpoint->repeats_trial = false;
}
