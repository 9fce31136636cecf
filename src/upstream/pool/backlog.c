#include "upstream/pool/backlog.h"

#include "base/log.h"
#include "base/units.h"

#define MIN_SLOW_LATENCY (20 * MILLISECOND)

static const unsigned rises_needed[BACKLOG_KIND_COUNT] = {[BACKLOG_ALL] = 2, [BACKLOG_SLOW] = 4};

/* For this long after one backend is found to queue, its peers are expected to follow. */
#define SURGE_SPREAD_TIME SECOND

#define LIMIT_LOG_INTERVAL MINUTE

/* How many picks after the newest answered one this pick came. */
static int32_t distance_of(const struct backlog *backlog, uint32_t number)
{
    return (int32_t)(number - LOAD_RELAXED(backlog->newest_answered));
}

/* The backlog of slow answers also spans the cheap requests between them, which have ended. */
static unsigned size_of(const struct endpoint *endpoint, enum backlog_kind kind)
{
    uint32_t picks = (uint32_t)LOAD_RELAXED(endpoint->picks);
    unsigned size = MAX(0, distance_of(&endpoint->backlogs[kind], picks));
    return kind == BACKLOG_SLOW ? MIN(size, LOAD_RELAXED(endpoint->active)) : size;
}

static nanos pool_patience(const struct pool_state *pool, nanos now)
{
    return pool_is_under_pressure(pool, now) ? LOAD_RELAXED(pool->patience) : FOREVER;
}

static unsigned limit_of(const struct backlog *backlog, nanos now)
{
    return now < LOAD_RELAXED(backlog->limit_expires_at) ? LOAD_RELAXED(backlog->limit) : 0;
}

unsigned backlog_find_limit(const struct endpoint *endpoint, nanos now)
{
    unsigned limit = limit_of(&endpoint->backlogs[BACKLOG_ALL], now);
    return limit != 0 ? limit : limit_of(&endpoint->backlogs[BACKLOG_SLOW], now);
}

bool backlog_is_at_limit(const struct endpoint *endpoint, nanos now)
{
    for (enum backlog_kind kind = 0; kind < BACKLOG_KIND_COUNT; kind++) {
        const struct backlog *backlog = &endpoint->backlogs[kind];
        unsigned limit = limit_of(backlog, now);
        if (limit != 0 && size_of(endpoint, kind) >= limit &&
            now < LOAD_RELAXED(backlog->next_probe_at))
            return true;
    }
    return false;
}

bool backlog_holds_up(const struct lease *lease, nanos now)
{
    for (enum backlog_kind kind = 0; kind < BACKLOG_KIND_COUNT; kind++) {
        const struct backlog *backlog = &lease->endpoint->backlogs[kind];
        if (limit_of(backlog, now) != 0 && distance_of(backlog, lease->number) > 0)
            return true;
    }
    return false;
}

/* Probes slow down as the silence lasts, so that they alone cannot keep a backend overloaded. */
static void schedule_probe(const struct endpoint *endpoint, struct backlog *backlog, nanos now)
{
    nanos silence = now - LOAD_RELAXED(endpoint->stall.heard_at);
    STORE_RELAXED(backlog->next_probe_at,
                  now + MAX(LOAD_RELAXED(backlog->probe_interval), silence / 4));
}

void backlog_record_failure(const struct lease *lease)
{
    struct backlog *backlog = &lease->endpoint->backlogs[BACKLOG_ALL];
    if (distance_of(backlog, lease->number) > 0)
        STORE_RELAXED(backlog->newest_answered, lease->number);
}

static struct duration_text in_milliseconds(double span)
{
    return duration_format((nanos)span - (nanos)span % MILLISECOND);
}

static void log_new_limit(const struct endpoint *endpoint, const struct concurrency *concurrency,
                          nanos now)
{
    struct pool_state *pool = endpoint->backend->pool;
    if (now < LOAD_RELAXED(pool->next_limit_log_at))
        return;
    STORE_RELAXED(pool->next_limit_log_at, now + LIMIT_LOG_INTERVAL);
    log_event(LOG_INFO,
              "backend %s/%s is queueing: its latency rose from %s to %s, so it is given %u "
              "requests at a time",
              pool->record.name, endpoint->backend->record.name,
              in_milliseconds(concurrency->base_latency).string,
              in_milliseconds(concurrency->last.latency).string, concurrency->limit);
}

/* Copies the limit to where pickers and peers read it without the lock. */
static void publish_limit(struct endpoint *endpoint, enum backlog_kind kind, nanos now)
{
    struct backlog *backlog = &endpoint->backlogs[kind];
    struct pool_state *pool = endpoint->backend->pool;
    const struct concurrency *concurrency = &backlog->concurrency;
    STORE_RELAXED(backlog->probe_interval,
                  concurrency_probe_interval(concurrency, pool_patience(pool, now)));
    if (limit_of(backlog, now) == 0)
        schedule_probe(endpoint, backlog, now);
    STORE_RELAXED(backlog->limit, concurrency->limit);
    STORE_RELAXED(backlog->limit_expires_at, concurrency->expires_at);
    if (concurrency->expires_at > LOAD_RELAXED(endpoint->limited_until))
        STORE_RELAXED(endpoint->limited_until, concurrency->expires_at);

    if (concurrency_is_confirmed(concurrency)) {
        struct confirmed_limit *confirmed = &pool->confirmed_limits[kind];
        STORE_RELAXED(confirmed->limit, concurrency->limit);
        STORE_RELAXED(confirmed->base_latency, (nanos)concurrency->base_latency);
        STORE_RELAXED(confirmed->expires_at, concurrency->expires_at);
    }
}

/* A backend that joins an overloaded pool, or comes back to it, would be handed the whole queue at
 * once. So it starts with the limit of a peer. */
static void copy_limit_of_peer(struct endpoint *endpoint, enum backlog_kind kind, nanos now)
{
    struct backlog *backlog = &endpoint->backlogs[kind];
    const struct confirmed_limit *peer = &endpoint->backend->pool->confirmed_limits[kind];
    if (now >= LOAD_RELAXED(peer->expires_at) || backlog_limit(endpoint, now) != 0 ||
        pthread_mutex_trylock(&backlog->lock) != 0)
        return;
    concurrency_copy_limit(&backlog->concurrency, LOAD_RELAXED(peer->limit),
                           LOAD_RELAXED(peer->base_latency), now);
    publish_limit(endpoint, kind, now);
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_record_pick(struct lease *lease, nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    const struct pool_state *pool = endpoint->backend->pool;
    bool is_limited = now < LOAD_RELAXED(endpoint->limited_until);
    bool is_overloaded = lease->queued_for > 0 || pool_is_under_pressure(pool, now);
    for (enum backlog_kind kind = 0; kind < BACKLOG_KIND_COUNT; kind++) {
        struct backlog *backlog = &endpoint->backlogs[kind];
        /* A backlog that no answer has shortened for a billion picks must not wrap round. */
        if (distance_of(backlog, lease->number) > INT32_MAX / 2)
            STORE_RELAXED(backlog->newest_answered, lease->number - INT32_MAX / 4);
        lease->backlogs[kind] = MAX(1, size_of(endpoint, kind));
        if (is_limited)
            schedule_probe(endpoint, backlog, now);
        else if (is_overloaded)
            copy_limit_of_peer(endpoint, kind, now);
    }
}

/* Only a request that is still in the backlog makes a sample. The sample is skipped if another
 * thread is recording one, so that no worker waits. */
static void add_sample(const struct lease *lease, enum backlog_kind kind, bool is_answer, nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    struct backlog *backlog = &endpoint->backlogs[kind];
    int32_t distance = distance_of(backlog, lease->number);
    if (distance > 0 && is_answer)
        STORE_RELAXED(backlog->newest_answered, lease->number);
    if (distance <= 0 || pthread_mutex_trylock(&backlog->lock) != 0)
        return;

    struct concurrency *concurrency = &backlog->concurrency;
    if (concurrency->limit != 0 && limit_of(backlog, now) == 0)
        concurrency_drop_limit(concurrency);
    bool had_limit = concurrency->limit != 0;

    struct pool_state *pool = endpoint->backend->pool;
    struct concurrency_sample sample = {
        .backlog_at_send = lease->backlogs[kind],
        .backlog_now = size_of(endpoint, kind),
        .overtaken = distance - 1,
        .latency = now - lease->sent_at,
        .patience = pool_patience(pool, now),
        .queued_for = lease->queued_for,
        .is_late = lease->is_abandoned,
        .has_queueing_peer = now - LOAD_RELAXED(pool->began_queueing_at[kind]) < SURGE_SPREAD_TIME,
        .rises_needed = backlog_limit(endpoint, now) == 0 ? rises_needed[kind] : 0,
        .now = now,
    };
    if (is_answer)
        concurrency_record_answer(concurrency, &sample);
    else
        concurrency_record_abandonment(concurrency, &sample);

    if (concurrency->limit != 0)
        publish_limit(endpoint, kind, now);
    if (concurrency->limit != 0 && !had_limit) {
        if (!sample.has_queueing_peer && concurrency->rises >= sample.rises_needed)
            STORE_RELAXED(pool->began_queueing_at[kind], now);
        log_new_limit(endpoint, concurrency, now);
    }
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_record_answer(const struct lease *lease, nanos now)
{
    add_sample(lease, BACKLOG_ALL, true, now);
    if (now - lease->sent_at >= MIN_SLOW_LATENCY)
        add_sample(lease, BACKLOG_SLOW, true, now);
}

void backlog_record_abandonment(const struct lease *lease, nanos now)
{
    add_sample(lease, BACKLOG_ALL, false, now);
    add_sample(lease, BACKLOG_SLOW, false, now);
}

void backlog_reset(struct endpoint *endpoint)
{
    STORE_RELAXED(endpoint->limited_until, 0);
    for (enum backlog_kind kind = 0; kind < BACKLOG_KIND_COUNT; kind++) {
        struct backlog *backlog = &endpoint->backlogs[kind];
        STORE_RELAXED(backlog->limit_expires_at, 0);
        STORE_RELAXED(backlog->newest_answered, (uint32_t)LOAD_RELAXED(endpoint->picks));
    }
}
