#include "upstream/pool/retry_budget.h"

#include <math.h>

/* Unspent credit decays over about this long, so that a quiet period cannot fund a retry storm. */
#define DECAY_TIME (10 * SECOND)

bool retry_budget_spend(struct retry_budget *budget, struct fraction fraction, struct rate floor,
                        uint64_t requests, nanos now)
{
    double elapsed = fmax(1, (double)(now - budget->updated_at));
    double earned = (double)(requests - budget->requests_seen) * fraction.part / fraction.whole +
                    elapsed * (double)floor.count / (double)floor.period;

    /* Assumes that the credit was earned evenly over the elapsed time, and has decayed since. */
    double decay = elapsed / fmax(DECAY_TIME, 2 * (double)floor.period);
    budget->balance = budget->balance * exp(-decay) - earned * expm1(-decay) / decay;
    budget->requests_seen = requests;
    budget->updated_at += (nanos)elapsed;

    bool is_allowed = budget->balance >= 1;
    budget->balance -= is_allowed;
    return is_allowed;
}
