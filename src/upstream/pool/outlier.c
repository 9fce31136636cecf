#include "upstream/pool/outlier.h"

#include "upstream/pool/comparison.h"

#define WINDOW (30 * SECOND)
#define LEAST_FAILURES 8
#define LEAST_PEER_PICKS 10
#define LEAST_EXPECTED_FAILURES 3
#define PEERS_PER_FAILURE 256 /* the work of comparing that each failure pays for */
#define MARGIN 0.05
#define LONGEST_TIME_ASIDE (5 * MINUTE)

static void restart_tally(struct server *server, uint64_t first_pick)
{
    server->tally = (struct tally){.first_pick = first_pick};
    comparison_restart(server, SPAN_WINDOW);
}

void outlier_count(const struct pool *pool, struct server *server, nanos now)
{
    if (now >= pool->state->window_ends_at) {
        pool->state->window_ends_at = now + WINDOW;
        ARRAY_EACH (member, pool->members) {
            uint64_t picks = member->server->picks;
            restart_tally(member->server, picks - (picks > 0));
        }
    }
    server->tally.failures++;
}

static bool can_spare_one(const struct pool *pool)
{
    size_t out = 1;
    size_t all = 0;
    ARRAY_EACH (member, pool->members) {
        all += member->config->weight > 0;
        out += member->config->weight > 0 && !member_is_serving(member);
    }
    return 2 * out <= all;
}

/* It doubles, unless the server has behaved for as long as the longest time. */
static nanos next_time_aside(struct server *server, nanos first, nanos now)
{
    if (now - server->aside_until > LONGEST_TIME_ASIDE)
        server->time_aside = 0;
    server->time_aside = MAX(first, MIN(2 * server->time_aside, LONGEST_TIME_ASIDE));
    server->aside_until = now + server->time_aside;
    return server->time_aside;
}

static double picks_of(const struct server *server)
{
    return MAX(server->tally.failures, (double)(server->picks - server->tally.first_pick));
}

/* Against half of its peers and not their mean, so that failing ones cannot hide each other. A peer
 * counts once it would have failed a few times at this server's rate. */
static bool is_worse_than_half(const struct pool *pool, const struct server *server,
                               struct outlier *outlier)
{
    size_t peers = 0;
    size_t better = 0;
    double failures = 0;
    double picks = 0;
    ARRAY_EACH (member, pool->members) {
        const struct server *peer = member->server;
        if (peer == server || picks_of(peer) * outlier->own_rate < LEAST_EXPECTED_FAILURES)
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

struct outlier outlier_judge(const struct pool *pool, struct server *server, bool is_due, nanos now)
{
    const struct passive_config *passive = &pool->config->passive_health;
    unsigned failures = server->tally.failures;
    struct outlier outlier = {0};
    is_due |= failures % (1 + pool->members.count / PEERS_PER_FAILURE) == 0;
    if (passive->outlier_ratio == 0 || failures < LEAST_FAILURES || !is_due ||
        !server_is_up(server))
        return outlier;
    outlier.own_rate = failures / picks_of(server);
    if (!is_worse_than_half(pool, server, &outlier) || !can_spare_one(pool))
        return outlier;

    /* It fails more than its peers, but it may have been given other work. */
    unsigned excused = MIN(failures, comparison_make(pool, server, SPAN_WINDOW, now).excused);
    if (failures - excused < LEAST_FAILURES)
        return outlier;
    outlier.own_rate = (failures - excused) / (picks_of(server) - excused);
    if (excused > 0 && !is_worse_than_half(pool, server, &outlier))
        return outlier;
    outlier.time_aside = next_time_aside(server, passive->outlier_time, now);
    restart_tally(server, server->picks);
    return outlier;
}
