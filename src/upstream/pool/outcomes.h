/* How each backend has fared at work that has lately failed somewhere. There is one table of fixed
 * size for the process, since a backend's peers may be in a fallback pool or across a split. Any
 * thread may call these, with or without a pool's lock. */
#pragma once

#include "base/clock.h"
#include "upstream/pool/signature.h"

#define MAX_OUTCOMES 16 /* backends that are remembered for one URL or pattern */

/* One backend's record at one URL or pattern. */
struct outcomes {
    const void *endpoint; /* only compared; NULL in an unused entry */
    nanos latest_at;
    uint8_t served;
    uint8_t failed;
    uint8_t relapses; /* failures that came straight after a success */
    bool latest_failed;
};

/* False while nothing has failed lately, and a success need not be noted. */
bool outcomes_are_wanted(nanos now);

void outcomes_record_failure(struct request_signature signature, const void *endpoint, nanos now);

/* Only a few are kept after each failure, so that a busy URL takes no lock; but `is_wanted` is. */
void outcomes_record_success(struct request_signature signature, const void *endpoint,
                             bool is_wanted, nanos now);

/* Copies the records of the last few minutes for a URL or pattern, and returns how many. */
size_t outcomes_read(uint64_t key, struct outcomes out[MAX_OUTCOMES], nanos now);
