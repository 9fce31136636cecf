#include "upstream/pool/passive.h"

#include <limits.h>

#include "base/events.h"
#include "upstream/pool/comparison.h"
#include "upstream/pool/health.h"
#include "upstream/pool/outlier.h"
#include "upstream/pool/recent_failures.h"
#include "upstream/pool/streak.h"

#define WARNING_INTERVAL (30 * SECOND)
#define STREAK_TO_WARN_OF 3          /* when passive_health.fall is off */
#define EXCUSED_STREAK_TO_WARN_OF 50 /* too long to be one bad URL among good ones */

/* Whether another backend is serving, with a streak of at most `failures`. */
static bool another_is_up(const struct pool *pool, const struct endpoint *endpoint,
                          unsigned failures)
{
    for (; pool; pool = pool->fallback) {
        ARRAY_EACH (backend, pool->backends) {
            if (backend->endpoint != endpoint && backend_is_serving(backend) &&
                backend->endpoint->failure_streak <= failures)
                return true;
        }
    }
    return false;
}

static void back_off(struct endpoint *endpoint, const struct passive_config *passive, nanos now)
{
    endpoint->backoff = MIN(MAX(passive->backoff, endpoint->backoff * 2), passive->max_backoff);
    endpoint->ejected_until = now + endpoint->backoff;
}

static void check_streak(struct endpoint *endpoint, const struct pool *pool, nanos now)
{
    const struct passive_config *passive = &pool->config->passive_health;
    unsigned streak = endpoint->failure_streak;
    if (passive->fall == 0 || streak < passive->fall)
        return;
    struct comparison comparison = endpoint->is_in_outage
                                       ? (struct comparison){0}
                                       : comparison_make(pool, endpoint, SPAN_STREAK, now);
    unsigned blamed = streak - comparison.excused;
    endpoint->is_failing = blamed >= passive->fall;
    if (!endpoint->is_failing)
        pool->state->may_have_outage = true;
    if (!endpoint->is_failing || !endpoint_is_up(endpoint))
        return;
    /* Presumed failures eject the endpoint only if some peer has no failure streak at all. */
    bool is_proven = blamed - comparison.presumed >= passive->fall;
    if (!another_is_up(pool, endpoint, is_proven ? UINT_MAX : 0))
        return;
    back_off(endpoint, passive, now);
    struct text reason = {0};
    streak_describe(endpoint, &reason);
    health_set_reason(endpoint, now, "%s", text_string(&reason));
    text_free(&reason);
    health_publish_change(endpoint, now);
}

static void check_outlier(struct endpoint *endpoint, const struct pool *pool, bool is_due,
                          nanos now)
{
    if (pool->config->passive_health.fall == 0)
        return;
    struct outlier outlier = outlier_detect(pool, endpoint, is_due, now);
    if (outlier.ejection_time == 0)
        return;
    endpoint->ejected_until = now + outlier.ejection_time;
    health_set_reason(endpoint, now,
                      "set aside for %s: %.0f%% of its requests failed, and %.0f%% of its peers'",
                      duration_format(outlier.ejection_time).string, 100 * outlier.own_rate,
                      100 * outlier.peers_rate);
    health_publish_change(endpoint, now);
}

/* A trial does not count if its request fails on the peers too, so the next client makes another.
 * The second such trial in a row does count, or every client that asks for the URL would be sent to
 * this endpoint. */
static void handle_failed_trial(struct endpoint *endpoint, const struct pool *pool,
                                const struct request_signature *signature, nanos now)
{
    endpoint->repeats_trial = !endpoint->repeats_trial && signature &&
                              comparison_fails_everywhere(endpoint, *signature, now);
    if (endpoint->repeats_trial)
        endpoint->ejected_until = now;
    else
        back_off(endpoint, &pool->config->passive_health, now);
}

/* Warns once per streak, and at most once per WARNING_INTERVAL. If the only backend that is up
 * cannot be connected to, warns at the first failure. */
static void warn_if_still_tried(struct endpoint *endpoint, const struct pool *pool,
                                bool is_of_request, nanos now)
{
    if (endpoint->has_warned || now < endpoint->next_warning_at || !endpoint_is_up(endpoint))
        return;
    unsigned fall = pool->config->passive_health.fall;
    bool is_alone = !another_is_up(pool, endpoint, UINT_MAX);
    unsigned min_streak = is_alone && !is_of_request         ? 1
                          : fall == 0                        ? STREAK_TO_WARN_OF
                          : is_alone || endpoint->is_failing ? fall
                                                             : EXCUSED_STREAK_TO_WARN_OF;
    if (endpoint->failure_streak < min_streak)
        return;
    endpoint->has_warned = true;
    endpoint->next_warning_at = now + WARNING_INTERVAL;
    struct text streak = {0};
    streak_describe(endpoint, &streak);
    log_event(LOG_WARNING, about_backend(endpoint),
              "backend %s/%s is failing but still tried, since %s: %s", pool->state->record.name,
              endpoint->backend->record.name,
              is_alone    ? "no other is up"
              : fall == 0 ? "passive_health.fall is off"
                          : "no peer is known to do better",
              text_string(&streak));
    text_free(&streak);
}

void passive_record_failure(struct endpoint *endpoint, const struct request_signature *signature,
                            const char *failure, bool is_app_error, bool was_trial, nanos now)
{
    struct pool_state *state = endpoint->backend->pool;
    pthread_mutex_lock(&state->lock);
    const struct pool *pool = state->current;
    recent_failures_add(endpoint, failure, now);
    if (pool) {
        if (!is_app_error && endpoint->failure_streak++ == 0)
            endpoint->streak_began_at = now;
        outlier_count_failure(pool, endpoint, now);
        if (signature)
            comparison_record_failure(pool, endpoint, *signature, !is_app_error, now);
        if (!is_app_error && was_trial && endpoint->ejected_until != 0)
            handle_failed_trial(endpoint, pool, signature, now);
        if (!is_app_error)
            check_streak(endpoint, pool, now);
        check_outlier(endpoint, pool, false, now);
        if (!is_app_error && !state->is_for_url)
            warn_if_still_tried(endpoint, pool, signature != NULL, now);
    }
    pthread_mutex_unlock(&state->lock);
}

void passive_record_late_failure(struct endpoint *endpoint, const char *failure, nanos now)
{
    struct pool_state *state = endpoint->backend->pool;
    pthread_mutex_lock(&state->lock);
    recent_failures_add(endpoint, failure, now);
    pthread_mutex_unlock(&state->lock);
}

void passive_reevaluate(struct endpoint *endpoint, nanos now)
{
    struct pool_state *state = endpoint->backend->pool;
    pthread_mutex_lock(&state->lock);
    if (state->current) {
        check_streak(endpoint, state->current, now);
        check_outlier(endpoint, state->current, true, now);
    }
    pthread_mutex_unlock(&state->lock);
}

void passive_record_success(struct endpoint *endpoint, nanos now)
{
    struct pool_state *pool = endpoint->backend->pool;
    pthread_mutex_lock(&pool->lock);
    bool was_ejected = endpoint->ejected_until != 0;
    if (endpoint->has_warned && !was_ejected)
        log_event(LOG_INFO, about_backend(endpoint),
                  "backend %s/%s is no longer failing: it served a client again", pool->record.name,
                  endpoint->backend->record.name);
    streak_end(endpoint);
    if (now >= endpoint->outlier_until)
        streak_reset(endpoint);
    if (was_ejected && endpoint_is_up(endpoint)) {
        health_set_reason(endpoint, now, "it served a client again");
        health_publish_change(endpoint, now);
    }
    pthread_mutex_unlock(&pool->lock);
}
