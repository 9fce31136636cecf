#include "upstream/pool/stall.h"

#include <math.h>

#include "base/events.h"
#include "base/units.h"
#include "upstream/pool/health.h"

/* An endpoint may be silent for this long, and for several times its peers' latency. */
#define MIN_SILENCE (250 * MILLISECOND)
#define SILENCE_IN_LATENCIES 3

/* An endpoint is slow if the share of its clients that give up is several times that at its peers,
 * plus a margin. The count starts again when it no longer tells of the present. */
#define ABANDONED_RATIO 3
#define ABANDONED_MARGIN 0.05
#define MAX_SERVED 200

/* Equal backends differ by this much, in the G-test, about once in a billion comparisons. */
#define MIN_G 38

/* A stalled endpoint is tried with one in this many of the pool's requests, within these times. */
#define PICKS_PER_TRIAL 200
#define MIN_TRIAL_INTERVAL SECOND
#define MAX_TRIAL_INTERVAL (5 * SECOND)

/* A slow endpoint serves some clients in time, so it must pass several trials in a row. */
#define TRIALS_IF_SLOW 8

/* It may be quick enough while it is idle, so it is left alone for twice as long each time. */
#define FIRST_REST (2 * SECOND)
#define MAX_REST MINUTE

#define LOG_INTERVAL (30 * SECOND)

#define ADD_RELAXED(atomic, amount) STORE_RELAXED(atomic, LOAD_RELAXED(atomic) + (amount))

static struct pool_state *pool_of(const struct endpoint *endpoint)
{
    return endpoint->backend->pool;
}

/* How far one of the pool's counters has risen since the endpoint copied it. */
static double rise_of(const _Atomic uint64_t *counter, const _Atomic uint64_t *copy)
{
    return (double)(int64_t)(LOAD_RELAXED(*counter) - LOAD_RELAXED(*copy));
}

void stall_describe(const struct endpoint *endpoint, struct text *out, nanos now)
{
    const struct stall *stall = &endpoint->stall;
    nanos silence = MAX(0, now - LOAD_RELAXED(stall->unserved_since));
    if (LOAD_RELAXED(stall->kind) == STALL_SLOW)
        text_add_string(out, "its clients give up far more often than those of its peers");
    else
        text_printf(
            out, "it has served none of its last %u requests in %s", LOAD_RELAXED(stall->unserved),
            duration_format(silence - silence % (silence < SECOND ? 100 * MILLISECOND : SECOND))
                .string);
}

static void record_trial(struct endpoint *endpoint, nanos now)
{
    STORE_RELAXED(endpoint->stall.tried_at, now);
    STORE_RELAXED(endpoint->stall.pool_picks_at_trial, LOAD_RELAXED(pool_of(endpoint)->picks));
}

static bool is_due_for_trial(const struct endpoint *endpoint, nanos now)
{
    const struct stall *stall = &endpoint->stall;
    double picks = rise_of(&pool_of(endpoint)->picks, &stall->pool_picks_at_trial);
    return now - LOAD_RELAXED(stall->tried_at) >=
           (picks >= PICKS_PER_TRIAL ? MIN_TRIAL_INTERVAL : MAX_TRIAL_INTERVAL);
}

/* While clients queue for the pool, even a slow backend is needed. */
bool stall_allows_request(const struct endpoint *endpoint, nanos now)
{
    if (LOAD_RELAXED(endpoint->stall.kind) != STALL_SLOW)
        return is_due_for_trial(endpoint, now);
    return pool_of(endpoint)->waiting > 0 ||
           (now >= LOAD_RELAXED(endpoint->stall.rests_until) && is_due_for_trial(endpoint, now));
}

bool stall_is_silent_since(const struct endpoint *endpoint, nanos since)
{
    return endpoint_is_stalled(endpoint) && LOAD_RELAXED(endpoint->stall.heard_at) < since;
}

static void begin_stall(struct endpoint *endpoint, enum stall_kind kind, nanos now)
{
    struct stall *stall = &endpoint->stall;
    STORE_RELAXED(stall->passed_trials, 0);
    if (kind == STALL_SLOW) {
        bool is_relapse = now - LOAD_RELAXED(stall->rests_until) < MAX_REST;
        nanos rest = is_relapse ? MIN(2 * LOAD_RELAXED(stall->rest), MAX_REST) : FIRST_REST;
        STORE_RELAXED(stall->rest, MAX(rest, FIRST_REST));
        STORE_RELAXED(stall->rests_until, now + rest);
    }
    if (atomic_exchange(&stall->kind, kind) != STALL_NONE)
        return;

    record_trial(endpoint, now);
    bool is_logged = now >= LOAD_RELAXED(stall->next_log_at);
    STORE_RELAXED(stall->is_logged, is_logged);
    if (!is_logged)
        return;
    STORE_RELAXED(stall->next_log_at, now + LOG_INTERVAL);
    struct text reason = {0};
    stall_describe(endpoint, &reason, now);
    log_event(LOG_WARNING, about_backend(endpoint),
              "backend %s/%s has stalled, and is passed over: %s", pool_of(endpoint)->record.name,
              endpoint->backend->record.name, text_string(&reason));
    text_free(&reason);
}

struct tally {
    double served;
    double unserved;
};

static double log_likelihood(struct tally tally)
{
    double all = tally.served + tally.unserved;
    return (tally.served > 0 ? tally.served * log(tally.served / all) : 0) +
           (tally.unserved > 0 ? tally.unserved * log(tally.unserved / all) : 0);
}

/* Whether the difference is too large to be chance. If few of the peers' own requests are served,
 * as with long polls, then it takes a long run of unserved ones to mean anything. */
static bool is_significant(struct tally own, struct tally peers)
{
    struct tally both = {own.served + peers.served, own.unserved + peers.unserved};
    return 2 * (log_likelihood(own) + log_likelihood(peers) - log_likelihood(both)) >= MIN_G;
}

static bool is_silent(const struct endpoint *endpoint, nanos now)
{
    const struct stall *stall = &endpoint->stall;
    const struct pool_state *pool = pool_of(endpoint);
    nanos silence = now - LOAD_RELAXED(stall->unserved_since);
    double unserved = LOAD_RELAXED(stall->unserved);
    if (silence < MIN_SILENCE || unserved == 0 ||
        silence < SILENCE_IN_LATENCIES * LOAD_RELAXED(pool->usual_wait))
        return false;

    double picks = MAX(0, rise_of(&pool->picks, &stall->pool_picks_before) + 1 - unserved);
    double served = MIN(picks, MAX(0, rise_of(&pool->answers, &stall->pool_answers_before)));
    return is_significant((struct tally){0, unserved}, (struct tally){served, picks - served});
}

/* While clients queue for the pool, they give up for reasons that are not the backend's. */
static bool is_slow(const struct endpoint *endpoint)
{
    const struct stall *stall = &endpoint->stall;
    const struct pool_state *pool = pool_of(endpoint);
    struct tally own = {LOAD_RELAXED(stall->served), LOAD_RELAXED(stall->abandoned)};
    struct tally peers = {
        MAX(0, rise_of(&pool->answers, &stall->pool_answers_at_first) - own.served),
        MAX(0, rise_of(&pool->abandoned, &stall->pool_abandoned_at_first) - own.unserved)};
    if (own.served == 0 || peers.served == 0 || pool->waiting > 0)
        return false;

    double own_share = own.unserved / (own.served + own.unserved);
    double peers_share = peers.unserved / (peers.served + peers.unserved);
    return own_share >= ABANDONED_RATIO * peers_share + ABANDONED_MARGIN &&
           is_significant(own, peers);
}

void stall_record_pick(struct endpoint *endpoint, nanos now)
{
    struct stall *stall = &endpoint->stall;
    unsigned unserved = LOAD_RELAXED(stall->unserved);
    if (unserved == 0) {
        const struct pool_state *pool = pool_of(endpoint);
        STORE_RELAXED(stall->unserved_since, now);
        STORE_RELAXED(stall->only_user, 0);
        STORE_RELAXED(stall->pool_picks_before, LOAD_RELAXED(pool->picks));
        STORE_RELAXED(stall->pool_answers_before, LOAD_RELAXED(pool->answers));
    }
    STORE_RELAXED(stall->unserved, unserved + (unserved < INT32_MAX));

    if (endpoint_is_stalled(endpoint))
        record_trial(endpoint, now);
    else if (unserved > 0 && is_silent(endpoint, now))
        begin_stall(endpoint, STALL_SILENT, now);
}

static void pass_trial(struct endpoint *endpoint)
{
    struct stall *stall = &endpoint->stall;
    ADD_RELAXED(stall->passed_trials, 1);
    STORE_RELAXED(stall->tried_at, 0);
    if (LOAD_RELAXED(stall->kind) == STALL_SLOW) {
        if (LOAD_RELAXED(stall->passed_trials) < TRIALS_IF_SLOW)
            return;
        STORE_RELAXED(stall->abandoned, 0);
    }
    if (atomic_exchange(&stall->kind, STALL_NONE) != STALL_NONE && LOAD_RELAXED(stall->is_logged))
        log_event(LOG_INFO, about_backend(endpoint),
                  "backend %s/%s is no longer stalled: it serves its clients again",
                  pool_of(endpoint)->record.name, endpoint->backend->record.name);
}

void stall_record_answer(struct endpoint *endpoint, bool is_in_time, nanos now)
{
    struct stall *stall = &endpoint->stall;
    struct pool_state *pool = pool_of(endpoint);
    STORE_RELAXED(stall->heard_at, now);
    if (!is_in_time)
        return;

    atomic_fetch_add_explicit(&pool->answers, 1, memory_order_relaxed);
    STORE_RELAXED(stall->unserved, 0);
    if (LOAD_RELAXED(stall->abandoned) != 0) {
        ADD_RELAXED(stall->served, 1);
        if (LOAD_RELAXED(stall->served) >= MAX_SERVED)
            STORE_RELAXED(stall->abandoned, 0);
    }
    if (endpoint_is_stalled(endpoint))
        pass_trial(endpoint);
}

/* Clients that give up during a silence are not counted as signs of slowness, so that a backend
 * which was frozen has its whole share back as soon as it answers. Nor are clients that are tied to
 * the backend, since its peers never get their requests. */
void stall_record_abandonment(struct endpoint *endpoint, bool is_tied, nanos now)
{
    struct stall *stall = &endpoint->stall;
    struct pool_state *pool = pool_of(endpoint);
    bool is_slow_already = LOAD_RELAXED(stall->kind) == STALL_SLOW;
    bool is_in_silence = !is_slow_already && is_silent(endpoint, now);
    if (is_in_silence) {
        STORE_RELAXED(stall->abandoned, 0);
        begin_stall(endpoint, STALL_SILENT, now);
    }
    if (is_tied)
        return;

    uint64_t before = atomic_fetch_add_explicit(&pool->abandoned, 1, memory_order_relaxed);
    STORE_RELAXED(stall->passed_trials, 0);
    if (is_slow_already || is_in_silence)
        return;
    if (LOAD_RELAXED(stall->abandoned) == 0) {
        STORE_RELAXED(stall->served, 0);
        STORE_RELAXED(stall->pool_abandoned_at_first, before);
        STORE_RELAXED(stall->pool_answers_at_first, LOAD_RELAXED(pool->answers));
    }
    ADD_RELAXED(stall->abandoned, 1);
    if (is_slow(endpoint))
        begin_stall(endpoint, STALL_SLOW, now);
}

bool stall_is_only_user(struct endpoint *endpoint, uint64_t user)
{
    uint64_t known = LOAD_RELAXED(endpoint->stall.only_user);
    bool is_only = known == 0 || known == (user | 2);
    STORE_RELAXED(endpoint->stall.only_user, is_only ? user | 2 : 1);
    return is_only;
}

void stall_reset(struct endpoint *endpoint)
{
    STORE_RELAXED(endpoint->stall.kind, STALL_NONE);
    STORE_RELAXED(endpoint->stall.unserved, 0);
    STORE_RELAXED(endpoint->stall.abandoned, 0);
}
