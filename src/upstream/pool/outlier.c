#include "upstream/pool/outlier.h"

#include "upstream/pool/comparison.h"

#define WINDOW (30 * SECOND)
#define MIN_FAILURES 8
#define MIN_PEER_PICKS 10
#define MIN_EXPECTED_FAILURES 3
#define PEERS_PER_FAILURE 256 /* a pool is scanned after one failure per this many backends */
#define MARGIN 0.05
#define MAX_EJECTION_TIME (5 * MINUTE)

static void reset_window(struct endpoint *endpoint, uint64_t first_pick)
{
    endpoint->window = (struct failure_window){.first_pick = first_pick};
    comparison_reset(endpoint, SPAN_WINDOW);
}

void outlier_count_failure(const struct pool *pool, struct endpoint *endpoint, nanos now)
{
    if (now >= pool->state->window_ends_at) {
        pool->state->window_ends_at = now + WINDOW;
        ARRAY_EACH (backend, pool->backends) {
            uint64_t picks = backend->endpoint->picks;
            reset_window(backend->endpoint, picks - (picks > 0));
        }
    }
    endpoint->window.failures++;
}

static bool can_eject_one(const struct pool *pool)
{
    size_t out = 1;
    size_t all = 0;
    ARRAY_EACH (backend, pool->backends) {
        all += backend->config->weight > 0;
        out += backend->config->weight > 0 && !backend_is_serving(backend);
    }
    return 2 * out <= all;
}

/* The ejection time doubles each time. It starts over once the endpoint has not been an outlier for
 * MAX_EJECTION_TIME. */
static nanos next_ejection_time(struct endpoint *endpoint, nanos first, nanos now)
{
    if (now - endpoint->outlier_until > MAX_EJECTION_TIME)
        endpoint->outlier_ejection_time = 0;
    endpoint->outlier_ejection_time =
        MAX(first, MIN(2 * endpoint->outlier_ejection_time, MAX_EJECTION_TIME));
    endpoint->outlier_until = now + endpoint->outlier_ejection_time;
    return endpoint->outlier_ejection_time;
}

static double picks_of(const struct endpoint *endpoint)
{
    return MAX(endpoint->window.failures, (double)(endpoint->picks - endpoint->window.first_pick));
}

/* Compares the endpoint with half of its peers rather than their mean, so that failing endpoints
 * cannot hide each other. A peer counts once it has had enough picks to fail a few times at this
 * endpoint's rate. */
static bool is_worse_than_half(const struct pool *pool, const struct endpoint *endpoint,
                               struct outlier *outlier)
{
    size_t peers = 0;
    size_t better = 0;
    double failures = 0;
    double picks = 0;
    ARRAY_EACH (backend, pool->backends) {
        const struct endpoint *peer = backend->endpoint;
        if (peer == endpoint || picks_of(peer) * outlier->own_rate < MIN_EXPECTED_FAILURES)
            continue;
        peers++;
        if (pool->config->passive_health.outlier_ratio * peer->window.failures / picks_of(peer) +
                MARGIN >
            outlier->own_rate)
            continue;
        better++;
        failures += peer->window.failures;
        picks += picks_of(peer);
    }
    outlier->peers_rate = failures / MAX(1, picks);
    return picks >= MIN_PEER_PICKS && 2 * better >= peers;
}

struct outlier outlier_detect(const struct pool *pool, struct endpoint *endpoint, bool is_due,
                              nanos now)
{
    const struct passive_config *passive = &pool->config->passive_health;
    unsigned failures = endpoint->window.failures;
    struct outlier outlier = {0};
    is_due |= failures % (1 + pool->backends.count / PEERS_PER_FAILURE) == 0;
    if (passive->outlier_ratio == 0 || failures < MIN_FAILURES || !is_due ||
        !endpoint_is_up(endpoint))
        return outlier;
    outlier.own_rate = failures / picks_of(endpoint);
    if (!is_worse_than_half(pool, endpoint, &outlier) || !can_eject_one(pool))
        return outlier;

    /* The endpoint fails more than its peers, but it may have been given different URLs. */
    unsigned excused = MIN(failures, comparison_make(pool, endpoint, SPAN_WINDOW, now).excused);
    if (failures - excused < MIN_FAILURES)
        return outlier;
    outlier.own_rate = (failures - excused) / (picks_of(endpoint) - excused);
    if (excused > 0 && !is_worse_than_half(pool, endpoint, &outlier))
        return outlier;
    outlier.ejection_time = next_ejection_time(endpoint, passive->outlier_time, now);
    reset_window(endpoint, endpoint->picks);
    return outlier;
}
