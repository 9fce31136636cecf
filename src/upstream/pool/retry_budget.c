#include "upstream/pool/retry_budget.h"

#include <math.h>

/* Unspent credit fades over about this long, so that a calm day does not pay for a storm. */
#define MEMORY (10 * SECOND)

bool retry_budget_spend(struct retry_budget *budget, struct fraction share, struct rate floor,
                        uint64_t requests, nanos now)
{
    double elapsed = fmax(1, (double)(now - budget->settled_at));
    double earned = (double)(requests - budget->requests_seen) * share.part / share.whole +
                    elapsed * (double)floor.count / (double)floor.period;

    /* What was earned is taken to have come evenly, and to have faded since. */
    double memories = elapsed / fmax(MEMORY, 2 * (double)floor.period);
    budget->balance = budget->balance * exp(-memories) - earned * expm1(-memories) / memories;
    budget->requests_seen = requests;
    budget->settled_at += (nanos)elapsed;

    bool is_allowed = budget->balance >= 1;
    budget->balance -= is_allowed;
    return is_allowed;
}
