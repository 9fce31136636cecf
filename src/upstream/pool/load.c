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
static bool is_forgotten(const struct server *server, nanos now)
{
    return now - PEEK(server->answered_at) >
           MIN(2 * SECOND + 10 * PEEK(server->latency), 30 * SECOND);
}

/* A failure is never quick: it doubles the estimate, so a run of them soon outweighs any peer. */
void load_note_latency(struct server *server, nanos latency, bool has_failed, nanos now)
{
    nanos old = PEEK(server->latency);
    if (has_failed)
        latency = MAX(latency, old + MAX(old, LEAST_PENALTY));
    else if (old != 0 && !is_forgotten(server, now))
        latency = old + (nanos)((double)(latency - old) * (latency > old ? RISE : FALL));
    POKE(server->latency, MAX(1, MIN(latency, LONGEST_LATENCY)));
    POKE(server->answered_at, now);
}

/* Its share of the pool's picks since its last report, over its share before that. */
static double surge_of(const struct server *server)
{
    const struct pool_state *pool = server->backend->pool;
    double own = (double)(int64_t)(PEEK(server->picks) - PEEK(server->picks_at_report));
    double each = (double)(int64_t)(PEEK(pool->picks) - PEEK(server->pool_picks_at_report)) /
                  MAX(1, PEEK(pool->size));
    return (fmax(0, own) / PEEK(server->share_at_report) + PRIOR_PICKS) /
           (fmax(0, each) + PRIOR_PICKS);
}

void load_note_report(struct server *server, const struct health_config *health, double load,
                      nanos now)
{
    double share = PEEK(server->share_at_report) * surge_of(server);
    POKE(server->share_at_report, fmin(fmax(share, 1.0 / MOST_SHARE), MOST_SHARE));
    POKE(server->picks_at_report, PEEK(server->picks));
    POKE(server->pool_picks_at_report, PEEK(server->backend->pool->picks));
    POKE(server->load, load);
    POKE(server->load_expires, now + INTERVALS_UNTIL_STALE * health->interval + health->timeout);
}

static void work_out_average(struct pool_state *state, nanos now)
{
    double average = 0;
    size_t known = 0;
    ARRAY_EACH (member, state->current->members) {
        double load = server_load(member->server, now);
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
        ++state->loads_since_average * BACKENDS_PER_LOAD_REPORT >= state->current->members.count)
        work_out_average(state, now);
}

void load_note_aside(struct server *server, const struct health_config *health, double load,
                     nanos now)
{
    struct pool_state *state = server->backend->pool;
    bool was_unknown = isnan(server_load(server, now));
    load_note_report(server, health, load, now);
    POKE(server->load_came_aside, true);
    if ((was_unknown || now - PEEK(state->averaged_at) > TIME_BETWEEN_AVERAGES) &&
        pthread_mutex_trylock(&state->lock) == 0) {
        state->averaged_at = now;
        load_average(state, now);
        pthread_mutex_unlock(&state->lock);
    }
}

struct standing load_standing(const struct pool *pool, const struct server *server, nanos now)
{
    unsigned in_flight = PEEK(server->active);
    struct standing standing = {
        .in_flight = in_flight,
        .latency = in_flight == 0 && is_forgotten(server, now) ? 0 : PEEK(server->latency),
        .load = 1,
        .surge = 1,
    };
    double average = PEEK(pool->state->average_load);
    if (average > 0) {
        double load = server_load(server, now);
        standing.load = isnan(load) ? 1 : load / average;
        standing.surge = surge_of(server);
    }
    return standing;
}
