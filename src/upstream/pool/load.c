#include "upstream/pool/load.h"

#include <math.h>

#define INTERVALS_UNTIL_STALE 3
/* The average is recomputed after one report per this many backends. */
#define BACKENDS_PER_LOAD_REPORT 16
#define AVERAGE_INTERVAL (100 * MILLISECOND)

#define RISE 0.5 /* how far one sample moves the latency estimate towards itself */
#define FALL 0.125
#define MIN_PENALTY (10 * MILLISECOND)
#define MAX_LATENCY MINUTE

/* Smooths the surge, as if this many picks had already been made at the old share. */
#define PRIOR_PICKS 4
#define MAX_SHARE 16

/* A latency estimate expires, so that a slow endpoint is tried again. */
static bool is_latency_stale(const struct endpoint *endpoint, nanos now)
{
    return now - LOAD_RELAXED(endpoint->answered_at) >
           MIN(2 * SECOND + 10 * LOAD_RELAXED(endpoint->latency), 30 * SECOND);
}

/* A failure at least doubles the estimate, so an endpoint that fails quickly never looks fast. */
void load_record_latency(struct endpoint *endpoint, nanos latency, bool has_failed, nanos now)
{
    nanos old = LOAD_RELAXED(endpoint->latency);
    if (has_failed)
        latency = MAX(latency, old + MAX(old, MIN_PENALTY));
    else if (old != 0 && !is_latency_stale(endpoint, now))
        latency = old + (nanos)((double)(latency - old) * (latency > old ? RISE : FALL));
    STORE_RELAXED(endpoint->latency, MAX(1, MIN(latency, MAX_LATENCY)));
    STORE_RELAXED(endpoint->answered_at, now);
}

/* The endpoint's share of the pool's picks since its last load report, divided by its share before
 * that report. */
static double surge_of(const struct endpoint *endpoint)
{
    const struct pool_state *pool = endpoint->backend->pool;
    double own =
        (double)(int64_t)(LOAD_RELAXED(endpoint->picks) - LOAD_RELAXED(endpoint->picks_at_report));
    double each = (double)(int64_t)(LOAD_RELAXED(pool->picks) -
                                    LOAD_RELAXED(endpoint->pool_picks_at_report)) /
                  MAX(1, LOAD_RELAXED(pool->size));
    return (fmax(0, own) / LOAD_RELAXED(endpoint->share_at_report) + PRIOR_PICKS) /
           (fmax(0, each) + PRIOR_PICKS);
}

void load_record_report(struct endpoint *endpoint, const struct health_config *health, double load,
                        nanos now)
{
    double share = LOAD_RELAXED(endpoint->share_at_report) * surge_of(endpoint);
    STORE_RELAXED(endpoint->share_at_report, fmin(fmax(share, 1.0 / MAX_SHARE), MAX_SHARE));
    STORE_RELAXED(endpoint->picks_at_report, LOAD_RELAXED(endpoint->picks));
    STORE_RELAXED(endpoint->pool_picks_at_report, LOAD_RELAXED(endpoint->backend->pool->picks));
    STORE_RELAXED(endpoint->load, load);
    STORE_RELAXED(endpoint->load_expires,
                  now + INTERVALS_UNTIL_STALE * health->interval + health->timeout);
}

static void compute_average(struct pool_state *state, nanos now)
{
    double average = 0;
    size_t known = 0;
    ARRAY_EACH (backend, state->current->backends) {
        double load = endpoint_load(backend->endpoint, now);
        if (!isnan(load))
            average += (load - average) / (double)++known; /* a sum could overflow */
    }
    state->average_load = average;
    state->averaged_at = now;
    state->loads_since_average = 0;
}

void load_update_average(struct pool_state *state, nanos now)
{
    if (state->current &&
        ++state->loads_since_average * BACKENDS_PER_LOAD_REPORT >= state->current->backends.count)
        compute_average(state, now);
}

void load_record_in_band(struct endpoint *endpoint, const struct health_config *health, double load,
                         nanos now)
{
    struct pool_state *state = endpoint->backend->pool;
    bool was_unknown = isnan(endpoint_load(endpoint, now));
    load_record_report(endpoint, health, load, now);
    STORE_RELAXED(endpoint->is_load_in_band, true);
    if ((was_unknown || now - LOAD_RELAXED(state->averaged_at) > AVERAGE_INTERVAL) &&
        pthread_mutex_trylock(&state->lock) == 0) {
        state->averaged_at = now;
        load_update_average(state, now);
        pthread_mutex_unlock(&state->lock);
    }
}

struct load_estimate load_estimate_of(const struct pool *pool, const struct endpoint *endpoint,
                                      nanos now)
{
    unsigned in_flight = LOAD_RELAXED(endpoint->active);
    struct load_estimate estimate = {
        .in_flight = in_flight,
        .latency =
            in_flight == 0 && is_latency_stale(endpoint, now) ? 0 : LOAD_RELAXED(endpoint->latency),
        .load = 1,
        .surge = 1,
    };
    double average = LOAD_RELAXED(pool->state->average_load);
    if (average > 0) {
        double load = endpoint_load(endpoint, now);
        estimate.load = isnan(load) ? 1 : load / average;
        estimate.surge = surge_of(endpoint);
    }
    return estimate;
}
