#include "upstream/pool/backlog.h"

#include "base/log.h"
#include "base/units.h"

/* For this long after one backend is found to queue, its peers are expected to follow. */
#define SURGE_SPREAD_TIME SECOND

#define LIMIT_LOG_INTERVAL MINUTE

/* Probes slow down as the silence lasts, so that they alone cannot keep a backend overloaded. */
static void schedule_probe(struct endpoint *endpoint, nanos now)
{
    struct backlog *backlog = &endpoint->backlog;
    nanos silence = now - LOAD_RELAXED(endpoint->stall.heard_at);
    STORE_RELAXED(backlog->next_probe_at,
                  now + MAX(LOAD_RELAXED(backlog->probe_interval), silence / 4));
}

void backlog_record_pick(struct lease *lease, nanos now)
{
    struct backlog *backlog = &lease->endpoint->backlog;
    lease->backlog = MAX(1, (int32_t)(lease->number - LOAD_RELAXED(backlog->newest_answered)));
    if (LOAD_RELAXED(backlog->limit) != 0)
        schedule_probe(lease->endpoint, now);
}

bool backlog_contains(const struct lease *lease)
{
    return (int32_t)(lease->number - LOAD_RELAXED(lease->endpoint->backlog.newest_answered)) > 0;
}

void backlog_record_failure(const struct lease *lease)
{
    if (backlog_contains(lease))
        STORE_RELAXED(lease->endpoint->backlog.newest_answered, lease->number);
}

static struct duration_text in_milliseconds(double span)
{
    return duration_format((nanos)span - (nanos)span % MILLISECOND);
}

static void log_new_limit(const struct endpoint *endpoint, nanos now)
{
    const struct concurrency *concurrency = &endpoint->backlog.concurrency;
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

/* Copies the limit to where pickers read it without the lock. */
static void publish_limit(struct endpoint *endpoint, const struct concurrency_sample *sample)
{
    struct backlog *backlog = &endpoint->backlog;
    const struct concurrency *concurrency = &backlog->concurrency;
    STORE_RELAXED(backlog->limit_expires_at, concurrency->expires_at);
    STORE_RELAXED(backlog->probe_interval,
                  concurrency_probe_interval(concurrency, sample->patience));
    if (LOAD_RELAXED(backlog->limit) == 0) {
        if (!sample->has_queueing_peer)
            STORE_RELAXED(endpoint->backend->pool->began_queueing_at, sample->now);
        schedule_probe(endpoint, sample->now);
        log_new_limit(endpoint, sample->now);
    }
    STORE_RELAXED(backlog->limit, concurrency->limit);
}

/* A sample is skipped if another thread is recording one, so that no worker waits. */
static void add_sample(const struct lease *lease,
                       void (*record)(struct concurrency *, const struct concurrency_sample *),
                       nanos now)
{
    struct endpoint *endpoint = lease->endpoint;
    struct backlog *backlog = &endpoint->backlog;
    if (pthread_mutex_trylock(&backlog->lock) != 0)
        return;
    if (backlog->concurrency.limit != 0 && backlog_limit(endpoint, now) == 0) {
        concurrency_drop_limit(&backlog->concurrency);
        STORE_RELAXED(backlog->limit, 0);
    }

    const struct pool_state *pool = endpoint->backend->pool;
    struct concurrency_sample sample = {
        .backlog_at_send = lease->backlog,
        .backlog_now = backlog_size(endpoint),
        .latency = now - lease->sent_at,
        .patience = pool_is_under_pressure(pool, now) ? LOAD_RELAXED(pool->patience) : FOREVER,
        .has_queueing_peer = now - LOAD_RELAXED(pool->began_queueing_at) < SURGE_SPREAD_TIME,
        .now = now,
    };
    record(&backlog->concurrency, &sample);
    if (backlog->concurrency.limit != 0)
        publish_limit(endpoint, &sample);
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_record_answer(const struct lease *lease, nanos now)
{
    if (!backlog_contains(lease))
        return;
    STORE_RELAXED(lease->endpoint->backlog.newest_answered, lease->number);
    add_sample(lease, concurrency_record_answer, now);
}

void backlog_record_abandonment(const struct lease *lease, nanos now)
{
    if (backlog_contains(lease))
        add_sample(lease, concurrency_record_abandonment, now);
}

void backlog_reset(struct endpoint *endpoint)
{
    struct backlog *backlog = &endpoint->backlog;
    STORE_RELAXED(backlog->limit_expires_at, 0);
    STORE_RELAXED(backlog->newest_answered, (uint32_t)LOAD_RELAXED(endpoint->picks));
}
