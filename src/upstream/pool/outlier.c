#include "upstream/pool/outlier.h"

#include "upstream/pool/comparison.h"

#define WINDOW (30 * SECOND)
#define LEAST_FAILURES 8
#define LEAST_PEER_PICKS 10
#define LEAST_EXPECTED_FAILURES 3
#define PEERS_PER_FAILURE 256 /* the work of comparing that each failure pays for */
#define MARGIN 0.05
#define LONGEST_TIME_ASIDE (5 * MINUTE)

static void restart_tally(struct endpoint *endpoint, uint64_t first_pick)
{
    endpoint->tally = (struct tally){.first_pick = first_pick};
    comparison_restart(endpoint, SPAN_WINDOW);
}

void outlier_count(const struct pool *pool, struct endpoint *endpoint, nanos now)
{
    if (now >= pool->state->window_ends_at) {
        pool->state->window_ends_at = now + WINDOW;
        ARRAY_EACH (backend, pool->backends) {
            uint64_t picks = backend->endpoint->picks;
            restart_tally(backend->endpoint, picks - (picks > 0));
        }
    }
    endpoint->tally.failures++;
}

static bool can_spare_one(const struct pool *pool)
{
    size_t out = 1;
    size_t all = 0;
    ARRAY_EACH (backend, pool->backends) {
        all += backend->config->weight > 0;
        out += backend->config->weight > 0 && !backend_is_serving(backend);
    }
    return 2 * out <= all;
}

/* It doubles, unless the server has behaved for as long as the longest time. */
static nanos next_time_aside(struct endpoint *endpoint, nanos first, nanos now)
{
    if (now - endpoint->aside_until > LONGEST_TIME_ASIDE)
        endpoint->time_aside = 0;
    endpoint->time_aside = MAX(first, MIN(2 * endpoint->time_aside, LONGEST_TIME_ASIDE));
    endpoint->aside_until = now + endpoint->time_aside;
    return endpoint->time_aside;
}

static double picks_of(const struct endpoint *endpoint)
{
    return MAX(endpoint->tally.failures, (double)(endpoint->picks - endpoint->tally.first_pick));
}

/* Against half of its peers and not their mean, so that failing ones cannot hide each other. A peer
 * counts once it would have failed a few times at this server's rate. */
static bool is_worse_than_half(const struct pool *pool, const struct endpoint *endpoint,
                               struct outlier *outlier)
{
    size_t peers = 0;
    size_t better = 0;
    double failures = 0;
    double picks = 0;
    ARRAY_EACH (backend, pool->backends) {
        const struct endpoint *peer = backend->endpoint;
        if (peer == endpoint || picks_of(peer) * outlier->own_rate < LEAST_EXPECTED_FAILURES)
            continue;
        peers++;
        if (pool->config->passive_health.outlier_ratio * peer->tally.failures / picks_of(peer) +
                MARGIN >
            outlier->own_rate)
            continue;
        better++;
        failures += peer->tally.failures;
        picks += picks_of(peer);
    }
    outlier->peers_rate = failures / MAX(1, picks);
    return picks >= LEAST_PEER_PICKS && 2 * better >= peers;
}

struct outlier outlier_judge(const struct pool *pool, struct endpoint *endpoint, bool is_due,
                             nanos now)
{
    const struct passive_config *passive = &pool->config->passive_health;
    unsigned failures = endpoint->tally.failures;
    struct outlier outlier = {0};
    is_due |= failures % (1 + pool->backends.count / PEERS_PER_FAILURE) == 0;
    if (passive->outlier_ratio == 0 || failures < LEAST_FAILURES || !is_due ||
        !endpoint_is_up(endpoint))
        return outlier;
    outlier.own_rate = failures / picks_of(endpoint);
    if (!is_worse_than_half(pool, endpoint, &outlier) || !can_spare_one(pool))
        return outlier;

    /* It fails more than its peers, but it may have been given other work. */
    unsigned excused = MIN(failures, comparison_make(pool, endpoint, SPAN_WINDOW, now).excused);
    if (failures - excused < LEAST_FAILURES)
        return outlier;
    outlier.own_rate = (failures - excused) / (picks_of(endpoint) - excused);
    if (excused > 0 && !is_worse_than_half(pool, endpoint, &outlier))
        return outlier;
    outlier.time_aside = next_time_aside(endpoint, passive->outlier_time, now);
    restart_tally(endpoint, endpoint->picks);
    return outlier;
}
