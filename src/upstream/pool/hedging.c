#include "upstream/pool/hedging.h"

#include <math.h>

#include "base/macros.h"

#define QUANTILE 0.95
#define MIN_SAMPLES 20

/* How far one sample moves the estimate, as a share of it. The first samples move it further. */
#define MIN_STEP 0.04
#define EARLY_STEPS 8.0

/* The delay is a little over the p95, so that mere jitter does not use up the budget. */
#define MARGIN 1.1
#define MIN_MARGIN MILLISECOND

/* Unspent budget is saved up to this many hedges. A new pool starts with a few. */
#define MAX_CREDIT 10
#define FIRST_CREDIT 3

nanos hedging_begin(struct hedging *hedging, const struct hedge_config *config)
{
    double earned = (double)config->budget.part / config->budget.whole;
    STORE_RELAXED(hedging->debt,
                  fmax(LOAD_RELAXED(hedging->debt) - earned, FIRST_CREDIT - MAX_CREDIT));
    if (config->after != 0)
        return config->after;
    double p95 = LOAD_RELAXED(hedging->p95);
    return LOAD_RELAXED(hedging->samples) < MIN_SAMPLES
               ? FOREVER
               : (nanos)fmax(MARGIN * p95, p95 + MIN_MARGIN);
}

/* A slower sample raises the estimate 19 times as far as a quicker one lowers it, so the estimate
 * settles where one sample in 20 is slower. The first samples count equally in both directions, so
 * that one slow request at the start does not linger. */
void hedging_record_latency(struct hedging *hedging, nanos latency)
{
    unsigned samples = LOAD_RELAXED(hedging->samples);
    double p95 = LOAD_RELAXED(hedging->p95);
    double sample = (double)MAX(latency, MICROSECOND);
    double step = fmax(MIN_STEP, EARLY_STEPS / (samples + 1));

    if (samples == 0)
        p95 = sample;
    else if (samples < MIN_SAMPLES / 2)
        p95 = sqrt(p95 * sample);
    else if (sample > p95)
        p95 = fmin(sample, p95 * exp(step * QUANTILE));
    else
        p95 *= exp(-step * (1 - QUANTILE));
    STORE_RELAXED(hedging->p95, p95);
    STORE_RELAXED(hedging->samples, samples + (samples < EARLY_STEPS / MIN_STEP));
}

bool hedging_has_budget(const struct hedging *hedging)
{
    return LOAD_RELAXED(hedging->debt) + 1 <= FIRST_CREDIT;
}

void hedging_spend(struct hedging *hedging)
{
    STORE_RELAXED(hedging->debt, LOAD_RELAXED(hedging->debt) + 1);
}
