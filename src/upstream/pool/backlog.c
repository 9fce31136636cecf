#include "upstream/pool/backlog.h"

#include "base/events.h"
#include "base/units.h"
#include "upstream/pool/health.h"

/* For this long after one backend shows a queue, its peers are expected to follow. */
#define SPREAD_TIME SECOND

#define LIMIT_LOG_INTERVAL MINUTE

/* The request's place in the backlog, from 1. Anything less means that it has been overtaken. */
static int32_t place_of(const struct lease *lease)
{
    return (int32_t)(lease->number - LOAD_RELAXED(lease->endpoint->backlog.newest_answered));
}

static nanos patience_of(const struct pool_state *pool, nanos now)
{
    return pool_is_under_pressure(pool, now) ? LOAD_RELAXED(pool->patience) : FOREVER;
}

bool backlog_holds_up(const struct lease *lease, nanos now)
{
    return backlog_limit(lease->endpoint, now) != 0 && place_of(lease) > 0;
}

/* Probes slow down as the silence lasts, so that they alone cannot keep a backend overloaded. */
static void schedule_probe(struct endpoint *endpoint, nanos now)
{
    struct backlog *backlog = &endpoint->backlog;
    nanos silence = MIN(now - LOAD_RELAXED(endpoint->stall.heard_at), 10 * SECOND);
    STORE_RELAXED(backlog->next_probe_at,
                  now + MAX(LOAD_RELAXED(backlog->probe_interval), silence / 4));
}

static struct duration_text in_milliseconds(double span)
{
    return duration_format((nanos)span - (nanos)span % MILLISECOND);
}

static void log_proven_limit(const struct endpoint *endpoint, nanos now)
{
    const struct concurrency *concurrency = &endpoint->backlog.concurrency;
    struct pool_state *pool = endpoint->backend->pool;
    if (now < LOAD_RELAXED(pool->next_limit_log_at))
        return;
    STORE_RELAXED(pool->next_limit_log_at, now + LIMIT_LOG_INTERVAL);
    log_event(LOG_INFO, about_backend(endpoint),
              "backend %s/%s is queueing, so it is given %u requests at a time, which keeps its "
              "latency near %s",
              pool->record.name, endpoint->backend->record.name, concurrency->limit,
              in_milliseconds(concurrency->last.latency).string);
}

/* Copies the limit to where pickers and peers read it without the lock. */
static void publish_limit(struct endpoint *endpoint, nanos now)
{
    struct backlog *backlog = &endpoint->backlog;
    struct pool_state *pool = endpoint->backend->pool;
    const struct concurrency *concurrency = &backlog->concurrency;
    STORE_RELAXED(backlog->probe_interval,
                  concurrency_probe_interval(concurrency, patience_of(pool, now)));
    if (backlog_limit(endpoint, now) == 0)
        schedule_probe(endpoint, now);
    STORE_RELAXED(backlog->limit, concurrency->limit);
    STORE_RELAXED(backlog->holds, concurrency->stage >= LIMIT_HOLDS);
    STORE_RELAXED(endpoint->limit_expires_at, concurrency->expires_at);

    if (concurrency->stage == LIMIT_PROVEN) {
        STORE_RELAXED(pool->proven.limit, concurrency->limit);
        STORE_RELAXED(pool->proven.base_latency, (nanos)concurrency->base_latency);
        STORE_RELAXED(pool->proven.expires_at,
                      MAX(concurrency->expires_at, LOAD_RELAXED(pool->proven.expires_at)));
    }
}

/* A backend that joins an overloaded pool, or comes back to it, would be handed the whole queue at
 * once. So it starts with the limit of a peer. */
static void copy_limit_of_peer(struct endpoint *endpoint, nanos now)
{
    struct backlog *backlog = &endpoint->backlog;
    const struct pool_state *pool = endpoint->backend->pool;
    if (!pool_has_proven_limit(pool, now) || pthread_mutex_trylock(&backlog->lock) != 0)
        return;
    concurrency_copy_limit(&backlog->concurrency, LOAD_RELAXED(pool->proven.limit),
                           LOAD_RELAXED(pool->proven.base_latency), now);
    publish_limit(endpoint, now);
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_record_pick(struct lease *lease, nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    lease->backlog = MAX(1, place_of(lease));
    if (backlog_limit(endpoint, now) != 0)
        schedule_probe(endpoint, now);
    else if (lease->queued_for > 0 || pool_is_under_pressure(endpoint->backend->pool, now))
        copy_limit_of_peer(endpoint, now);
}

void backlog_record_failure(const struct lease *lease)
{
    if (place_of(lease) > 0)
        STORE_RELAXED(lease->endpoint->backlog.newest_answered, lease->number);
}

static struct concurrency_sample sample_of(const struct lease *lease, int32_t place, nanos now)
{
    const struct pool_state *pool = lease->endpoint->backend->pool;
    return (struct concurrency_sample){
        .backlog_at_send = lease->backlog,
        .overtaken = place - 1,
        .latency = now - lease->sent_at,
        .queued_for = lease->queued_for,
        .is_late = lease->is_abandoned,
        .load = {backlog_size(lease->endpoint), LOAD_RELAXED(pool->picks),
                 LOAD_RELAXED(pool->releases)},
        .patience = patience_of(pool, now),
        .peer_stage = now < LOAD_RELAXED(pool->trial_spreads_until)
                          ? LOAD_RELAXED(pool->trial_stage)
                          : LIMIT_NONE,
        .has_proven_peer = pool_has_proven_limit(pool, now),
        .now = now,
    };
}

static void spread_trial(struct pool_state *pool, enum limit_stage stage, nanos now)
{
    STORE_RELAXED(pool->trial_stage, stage);
    STORE_RELAXED(pool->trial_spreads_until, now + SPREAD_TIME);
}

/* Only a request that is still in the backlog makes a sample. The sample is skipped if another
 * thread is recording one, so that no worker waits. */
static void add_sample(const struct lease *lease, bool is_answer, nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    struct backlog *backlog = &endpoint->backlog;
    struct concurrency *concurrency = &backlog->concurrency;
    int32_t place = place_of(lease);
    if (place > 0 && is_answer)
        STORE_RELAXED(backlog->newest_answered, lease->number);
    if (place <= 0 || pthread_mutex_trylock(&backlog->lock) != 0)
        return;

    if (concurrency->stage != LIMIT_NONE && backlog_limit(endpoint, now) == 0)
        concurrency_drop_limit(concurrency);
    enum limit_stage before = concurrency->stage;
    struct concurrency_sample sample = sample_of(lease, place, now);
    if (is_answer)
        concurrency_record_answer(concurrency, &sample);
    else
        concurrency_record_abandonment(concurrency, &sample);

    if (concurrency->stage != LIMIT_NONE || before != LIMIT_NONE)
        publish_limit(endpoint, now);
    if (concurrency->stage > before && concurrency->stage == LIMIT_PROVEN)
        log_proven_limit(endpoint, now);
    else if (concurrency->stage > MAX(before, sample.peer_stage) &&
             queue_signs_show_growth(&concurrency->signs, concurrency->last))
        spread_trial(endpoint->backend->pool, concurrency->stage, now);
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_record_answer(const struct lease *lease, nanos now)
{
    add_sample(lease, true, now);
}

void backlog_record_abandonment(const struct lease *lease, nanos now)
{
    add_sample(lease, false, now);
}

void backlog_reset(struct endpoint *endpoint)
{
    STORE_RELAXED(endpoint->limit_expires_at, 0);
    STORE_RELAXED(endpoint->backlog.newest_answered, (uint32_t)LOAD_RELAXED(endpoint->picks));
}
