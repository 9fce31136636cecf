/* Records how each endpoint has fared at the URLs and patterns that have lately failed somewhere.
 * The process has one table of fixed size, since a backend's peers may be in a fallback pool or
 * across a split. Any thread may call these, with or without a pool's lock. */
#pragma once

#include "base/clock.h"
#include "upstream/pool/signature.h"

#define MAX_OUTCOMES 16 /* endpoints that are remembered for one URL or pattern */

/* One endpoint's results at one URL or pattern. */
struct outcomes {
    const void *endpoint; /* only compared; NULL in an unused entry */
    nanos latest_at;
    uint8_t served;
    uint8_t failed;
    uint8_t relapses; /* failures that came straight after a success */
    bool latest_failed;
};

/* False while nothing has failed lately, so that successes need not be recorded. */
bool outcomes_are_wanted(nanos now);

void outcomes_record_failure(struct request_signature signature, const void *endpoint, nanos now);

/* Only a few successes are recorded after each failure, so that a busy URL takes no lock. A success
 * that `is_wanted` is always recorded. */
void outcomes_record_success(struct request_signature signature, const void *endpoint,
                             bool is_wanted, nanos now);

/* Copies the records of the last few minutes for a URL or pattern, and returns how many. */
size_t outcomes_read(uint64_t key, struct outcomes out[MAX_OUTCOMES], nanos now);
