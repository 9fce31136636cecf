#include "upstream/pool/stall.h"

#include "base/log.h"
#include "base/units.h"

/* An endpoint is silent after this long, and several times its peers' latency, if its peers would
 * have answered this many of its requests. An abandoned request counts twice. */
#define MIN_SILENCE (500 * MILLISECOND)
#define SILENCE_IN_LATENCIES 3
#define MISSED_ANSWERS 10

/* An endpoint is slow once this many of its clients have given up, if their share is several times
 * that at its peers, plus a margin. The count starts again when it no longer tells of the present.
 */
#define MIN_ABANDONED 12
#define ABANDONED_RATIO 4
#define ABANDONED_MARGIN 0.1
#define MAX_SERVED 100

/* A stalled endpoint is tried with one in this many of the pool's requests, within these times. */
#define PICKS_PER_TRIAL 200
#define MIN_TRIAL_INTERVAL SECOND
#define MAX_TRIAL_INTERVAL (5 * SECOND)

/* A slow endpoint serves some clients in time, so it must pass several trials in a row. */
#define TRIALS_IF_SLOW 8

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
        text_printf(out, "it has served none of its last %u requests in %s",
                    LOAD_RELAXED(stall->unserved),
                    duration_format(silence - silence % (100 * MILLISECOND)).string);
}

static void record_trial(struct endpoint *endpoint, nanos now)
{
    STORE_RELAXED(endpoint->stall.tried_at, now);
    STORE_RELAXED(endpoint->stall.pool_picks_at_trial, LOAD_RELAXED(pool_of(endpoint)->picks));
}

bool stall_trial_is_due(const struct endpoint *endpoint, nanos now)
{
    const struct stall *stall = &endpoint->stall;
    double picks = rise_of(&pool_of(endpoint)->picks, &stall->pool_picks_at_trial);
    return now - LOAD_RELAXED(stall->tried_at) >=
           (picks >= PICKS_PER_TRIAL ? MIN_TRIAL_INTERVAL : MAX_TRIAL_INTERVAL);
}

bool stall_is_silent_since(const struct endpoint *endpoint, nanos since)
{
    return endpoint_is_stalled(endpoint) && LOAD_RELAXED(endpoint->stall.heard_at) < since;
}

static void begin_stall(struct endpoint *endpoint, enum stall_kind kind, nanos now)
{
    STORE_RELAXED(endpoint->stall.passed_trials, 0);
    if (atomic_exchange(&endpoint->stall.kind, kind) != STALL_NONE)
        return;
    record_trial(endpoint, now);
    struct text reason = {0};
    stall_describe(endpoint, &reason, now);
    log_event(LOG_WARNING, "backend %s/%s has stalled, and is passed over: %s",
              pool_of(endpoint)->record.name, endpoint->backend->record.name, text_string(&reason));
    text_free(&reason);
}

/* If few of the peers' own requests are answered, as with long polls, then silence means little. */
static bool is_silent(const struct endpoint *endpoint, nanos now)
{
    const struct stall *stall = &endpoint->stall;
    const struct pool_state *pool = pool_of(endpoint);
    nanos silence = now - LOAD_RELAXED(stall->unserved_since);
    double unserved = LOAD_RELAXED(stall->unserved);
    if (silence < MIN_SILENCE || unserved == 0 ||
        silence < SILENCE_IN_LATENCIES * LOAD_RELAXED(pool->last_latency))
        return false;

    double picks = rise_of(&pool->picks, &stall->pool_picks_before) - unserved;
    double answers = rise_of(&pool->answers, &stall->pool_answers_before);
    double share_answered = MIN(1, answers / MAX(unserved, picks));
    return share_answered * (unserved + LOAD_RELAXED(stall->abandoned_in_silence)) >=
           MISSED_ANSWERS;
}

/* While clients queue for the pool, even a slow backend is needed. */
static bool is_slow(const struct endpoint *endpoint)
{
    const struct stall *stall = &endpoint->stall;
    const struct pool_state *pool = pool_of(endpoint);
    double abandoned = LOAD_RELAXED(stall->abandoned);
    double served = LOAD_RELAXED(stall->served);
    double peers_abandoned = rise_of(&pool->abandoned, &stall->pool_abandoned_at_first) - abandoned;
    double peers_served = rise_of(&pool->answers, &stall->pool_answers_at_first) - served;
    if (abandoned < MIN_ABANDONED || served == 0 || peers_served < MIN_ABANDONED ||
        pool->waiting > 0)
        return false;
    double peers_share = MAX(0, peers_abandoned) / (MAX(0, peers_abandoned) + peers_served);
    return abandoned / (abandoned + served) >= ABANDONED_RATIO * peers_share + ABANDONED_MARGIN;
}

void stall_record_pick(struct endpoint *endpoint, nanos now)
{
    struct stall *stall = &endpoint->stall;
    unsigned unserved = LOAD_RELAXED(stall->unserved);
    if (unserved == 0) {
        const struct pool_state *pool = pool_of(endpoint);
        STORE_RELAXED(stall->unserved_since, now);
        STORE_RELAXED(stall->pool_picks_before, LOAD_RELAXED(pool->picks));
        STORE_RELAXED(stall->pool_answers_before, LOAD_RELAXED(pool->answers));
        STORE_RELAXED(stall->abandoned_in_silence, 0);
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
    if (atomic_exchange(&stall->kind, STALL_NONE) != STALL_NONE)
        log_event(LOG_INFO, "backend %s/%s is no longer stalled: it serves its clients again",
                  pool_of(endpoint)->record.name, endpoint->backend->record.name);
}

void stall_record_answer(struct endpoint *endpoint, bool is_in_time, nanos latency, nanos now)
{
    struct stall *stall = &endpoint->stall;
    struct pool_state *pool = pool_of(endpoint);
    STORE_RELAXED(stall->heard_at, now);
    if (!is_in_time)
        return;

    atomic_fetch_add_explicit(&pool->answers, 1, memory_order_relaxed);
    STORE_RELAXED(pool->last_latency, latency);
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
 * which was frozen has its whole share back as soon as it answers. */
void stall_record_abandonment(struct endpoint *endpoint, nanos now)
{
    struct stall *stall = &endpoint->stall;
    struct pool_state *pool = pool_of(endpoint);
    uint64_t before = atomic_fetch_add_explicit(&pool->abandoned, 1, memory_order_relaxed);
    STORE_RELAXED(stall->passed_trials, 0);
    if (LOAD_RELAXED(stall->abandoned_in_silence) < LOAD_RELAXED(stall->unserved))
        ADD_RELAXED(stall->abandoned_in_silence, 1);
    if (LOAD_RELAXED(stall->kind) == STALL_SLOW)
        return;
    if (is_silent(endpoint, now)) {
        STORE_RELAXED(stall->abandoned, 0);
        begin_stall(endpoint, STALL_SILENT, now);
        return;
    }

    if (LOAD_RELAXED(stall->abandoned) == 0) {
        STORE_RELAXED(stall->served, 0);
        STORE_RELAXED(stall->pool_abandoned_at_first, before);
        STORE_RELAXED(stall->pool_answers_at_first, LOAD_RELAXED(pool->answers));
    }
    ADD_RELAXED(stall->abandoned, 1);
    if (is_slow(endpoint))
        begin_stall(endpoint, STALL_SLOW, now);
}

void stall_reset(struct endpoint *endpoint)
{
    STORE_RELAXED(endpoint->stall.kind, STALL_NONE);
    STORE_RELAXED(endpoint->stall.unserved, 0);
    STORE_RELAXED(endpoint->stall.abandoned, 0);
}
