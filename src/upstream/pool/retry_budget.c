#include "upstream/pool/retry_budget.h"

#include <math.h>

/* Unspent credit fades over about this long, so that a calm day does not pay for a storm. */
#define DECAY_TIME (10 * SECOND)

bool retry_budget_spend(struct retry_budget *budget, struct fraction fraction, struct rate floor,
                        uint64_t requests, nanos now)
{
    double elapsed = fmax(1, (double)(now - budget->updated_at));
    double earned = (double)(requests - budget->requests_seen) * fraction.part / fraction.whole +
                    elapsed * (double)floor.count / (double)floor.period;

    /* What was earned is taken to have come evenly, and to have faded since. */
    double decay = elapsed / fmax(DECAY_TIME, 2 * (double)floor.period);
    budget->balance = budget->balance * exp(-decay) - earned * expm1(-decay) / decay;
    budget->requests_seen = requests;
    budget->updated_at += (nanos)elapsed;

    bool is_allowed = budget->balance >= 1;
    budget->balance -= is_allowed;
    return is_allowed;
}
