#include "upstream/pool/load.h"

#include <math.h>

#define INTERVALS_UNTIL_STALE 3
#define BACKENDS_PER_LOAD_REPORT 16 /* the work of averaging that each report pays for */
#define TIME_BETWEEN_AVERAGES (100 * MILLISECOND)

#define RISE 0.5 /* how far one answer moves the latency towards itself */
#define FALL 0.125
#define LEAST_PENALTY (10 * MILLISECOND)
#define LONGEST_LATENCY MINUTE

/* A share is judged as if this many picks at the old one had come before. */
#define PRIOR_PICKS 4
#define MOST_SHARE 16

#define PEEK(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)
#define POKE(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_relaxed)

/* Forgetting is what gets a slow server its next try. */
static bool is_forgotten(const struct endpoint *endpoint, nanos now)
{
    return now - PEEK(endpoint->answered_at) >
           MIN(2 * SECOND + 10 * PEEK(endpoint->latency), 30 * SECOND);
}

/* A failure is never quick: it doubles the estimate, so a run of them soon outweighs any peer. */
void load_note_latency(struct endpoint *endpoint, nanos latency, bool has_failed, nanos now)
{
    nanos old = PEEK(endpoint->latency);
    if (has_failed)
        latency = MAX(latency, old + MAX(old, LEAST_PENALTY));
    else if (old != 0 && !is_forgotten(endpoint, now))
        latency = old + (nanos)((double)(latency - old) * (latency > old ? RISE : FALL));
    POKE(endpoint->latency, MAX(1, MIN(latency, LONGEST_LATENCY)));
    POKE(endpoint->answered_at, now);
}

/* Its share of the pool's picks since its last report, over its share before that. */
static double surge_of(const struct endpoint *endpoint)
{
    const struct pool_state *pool = endpoint->backend->pool;
    double own = (double)(int64_t)(PEEK(endpoint->picks) - PEEK(endpoint->picks_at_report));
    double each = (double)(int64_t)(PEEK(pool->picks) - PEEK(endpoint->pool_picks_at_report)) /
                  MAX(1, PEEK(pool->size));
    return (fmax(0, own) / PEEK(endpoint->share_at_report) + PRIOR_PICKS) /
           (fmax(0, each) + PRIOR_PICKS);
}

void load_note_report(struct endpoint *endpoint, const struct health_config *health, double load,
                      nanos now)
{
    double share = PEEK(endpoint->share_at_report) * surge_of(endpoint);
    POKE(endpoint->share_at_report, fmin(fmax(share, 1.0 / MOST_SHARE), MOST_SHARE));
    POKE(endpoint->picks_at_report, PEEK(endpoint->picks));
    POKE(endpoint->pool_picks_at_report, PEEK(endpoint->backend->pool->picks));
    POKE(endpoint->load, load);
    POKE(endpoint->load_expires, now + INTERVALS_UNTIL_STALE * health->interval + health->timeout);
}

static void work_out_average(struct pool_state *state, nanos now)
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

void load_average(struct pool_state *state, nanos now)
{
    if (state->current &&
        ++state->loads_since_average * BACKENDS_PER_LOAD_REPORT >= state->current->backends.count)
        work_out_average(state, now);
}

void load_note_aside(struct endpoint *endpoint, const struct health_config *health, double load,
                     nanos now)
{
    struct pool_state *state = endpoint->backend->pool;
    bool was_unknown = isnan(endpoint_load(endpoint, now));
    load_note_report(endpoint, health, load, now);
    POKE(endpoint->load_came_aside, true);
    if ((was_unknown || now - PEEK(state->averaged_at) > TIME_BETWEEN_AVERAGES) &&
        pthread_mutex_trylock(&state->lock) == 0) {
        state->averaged_at = now;
        load_average(state, now);
        pthread_mutex_unlock(&state->lock);
    }
}

struct standing load_standing(const struct pool *pool, const struct endpoint *endpoint, nanos now)
{
    unsigned in_flight = PEEK(endpoint->active);
    struct standing standing = {
        .in_flight = in_flight,
        .latency = in_flight == 0 && is_forgotten(endpoint, now) ? 0 : PEEK(endpoint->latency),
        .load = 1,
        .surge = 1,
    };
    double average = PEEK(pool->state->average_load);
    if (average > 0) {
        double load = endpoint_load(endpoint, now);
        standing.load = isnan(load) ? 1 : load / average;
        standing.surge = surge_of(endpoint);
    }
    return standing;
}
