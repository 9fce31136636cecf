#include "upstream/pool/recent_failures.h"

#include <inttypes.h>

#include "base/units.h"

#define MAX_FAILURE_LENGTH 191
#define RECENT (10 * SECOND)

bool recent_failures_exist(const struct endpoint *endpoint, nanos now)
{
    return endpoint->recent_failures.count > 0 && endpoint->failed_at >= endpoint->changed_at &&
           (endpoint->has_latest_try_failed || now - endpoint->failed_at < RECENT);
}

/* The counts are halved now and then, so that they tell of the last minute or so. */
void recent_failures_add(struct endpoint *endpoint, const char *failure, nanos now)
{
    struct recent_failures *recent = &endpoint->recent_failures;
    uint64_t picks = endpoint->picks;
    if (!recent_failures_exist(endpoint, now))
        *recent = (struct recent_failures){0, picks - (picks > 0), now};
    else if (now - recent->halved_at > 2 * RECENT)
        *recent =
            (struct recent_failures){recent->count / 2, (recent->picks_before + picks) / 2, now};
    recent->count++;
    endpoint->has_latest_try_failed = true;
    endpoint->failed_at = now;
    text_clear(&endpoint->last_failure);
    text_add_string(&endpoint->last_failure, failure);
    text_truncate(&endpoint->last_failure, MAX_FAILURE_LENGTH);
}

void recent_failures_describe(const struct endpoint *endpoint, struct text *out, nanos now)
{
    const struct recent_failures *recent = &endpoint->recent_failures;
    uint64_t tries = MAX(recent->count, endpoint->picks - recent->picks_before);
    nanos age = MAX(0, now - endpoint->failed_at);
    if (tries > 1)
        text_printf(out, "%" PRIu64 " of its last %" PRIu64 " tries failed; ", recent->count,
                    tries);
    text_printf(out, "last failure %s ago: %s", duration_format(age - age % SECOND).string,
                text_string(&endpoint->last_failure));
}
