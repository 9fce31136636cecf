#include "upstream/pool/passive.h"

#include <limits.h>

#include "base/log.h"
#include "upstream/pool/comparison.h"
#include "upstream/pool/health.h"
#include "upstream/pool/outlier.h"

#define LONGEST_FAILURE 191
#define TIME_BETWEEN_WARNINGS (30 * SECOND)
#define STREAK_TO_WARN_OF 3          /* when passive_health.fall is off */
#define EXCUSED_STREAK_TO_WARN_OF 50 /* too long to be one bad URL among good ones */

void passive_describe_streak(const struct server *server, struct text *out)
{
    unsigned streak = server->failure_streak;
    text_printf(out, "%u tr%s in a row failed: %s", streak, streak == 1 ? "y" : "ies",
                text_string(&server->last_failure));
}

static void end_streak(struct server *server)
{
    server->failure_streak = 0;
    server->is_failing = false;
    server->is_in_outage = false;
    server->has_warned = false;
    comparison_restart(server, SPAN_STREAK);
}

void passive_forgive(struct server *server)
{
    end_streak(server);
    server->ejected_until = 0;
    server->backoff = 0;
    server->repeats_trial = false;
}

/* Whether another backend is serving, with a streak of at most that many failures. */
static bool another_is_up(const struct pool *pool, const struct server *server, unsigned failures)
{
    for (; pool; pool = pool->fallback) {
        ARRAY_EACH (member, pool->members) {
            if (member->server != server && member_is_serving(member) &&
                member->server->failure_streak <= failures)
                return true;
        }
    }
    return false;
}

static void back_off(struct server *server, const struct passive_config *passive, nanos now)
{
    server->backoff = MIN(MAX(passive->backoff, server->backoff * 2), passive->max_backoff);
    server->ejected_until = now + server->backoff;
}

static void judge_streak(struct server *server, const struct pool *pool, nanos now)
{
    const struct passive_config *passive = &pool->config->passive_health;
    unsigned streak = server->failure_streak;
    if (passive->fall == 0 || streak < passive->fall)
        return;
    struct comparison comparison = server->is_in_outage
                                       ? (struct comparison){0}
                                       : comparison_make(pool, server, SPAN_STREAK, now);
    unsigned blamed = streak - comparison.excused;
    server->is_failing = blamed >= passive->fall;
    if (!server->is_failing)
        pool->state->may_have_outage = true;
    if (!server->is_failing || !server_is_up(server))
        return;
    /* Nothing is presumed while every peer is failing too, at whatever work. */
    bool is_proven = blamed - comparison.presumed >= passive->fall;
    if (!another_is_up(pool, server, is_proven ? UINT_MAX : 0))
        return;
    back_off(server, passive, now);
    struct text reason = {0};
    passive_describe_streak(server, &reason);
    health_set_reason(server, now, "%s", text_string(&reason));
    text_free(&reason);
    health_announce(server, now);
}

static void judge_record(struct server *server, const struct pool *pool, bool is_due, nanos now)
{
    if (pool->config->passive_health.fall == 0)
        return;
    struct outlier outlier = outlier_judge(pool, server, is_due, now);
    if (outlier.time_aside == 0)
        return;
    server->ejected_until = now + outlier.time_aside;
    health_set_reason(server, now,
                      "set aside for %s: %.0f%% of its requests failed, and %.0f%% of its peers'",
                      duration_format(outlier.time_aside).string, 100 * outlier.own_rate,
                      100 * outlier.peers_rate);
    health_announce(server, now);
}

/* A request that fails everywhere is no trial, so the next client makes one. Two in a row do count,
 * or clients who all ask for such a URL would all be sent here. */
static void judge_trial(struct server *server, const struct pool *pool, const struct work *work,
                        nanos now)
{
    server->repeats_trial =
        !server->repeats_trial && work && comparison_fails_everywhere(server, *work, now);
    if (server->repeats_trial)
        server->ejected_until = now;
    else
        back_off(server, &pool->config->passive_health, now);
}

/* Once for a streak, and not often for a backend that keeps starting new ones. A lone backend that
 * cannot be connected to is worth a warning at once. */
static void warn_if_still_tried(struct server *server, const struct pool *pool, bool is_of_request,
                                nanos now)
{
    if (server->has_warned || now < server->next_warning_at || !server_is_up(server))
        return;
    unsigned fall = pool->config->passive_health.fall;
    bool is_alone = !another_is_up(pool, server, UINT_MAX);
    unsigned least = is_alone && !is_of_request       ? 1
                     : fall == 0                      ? STREAK_TO_WARN_OF
                     : is_alone || server->is_failing ? fall
                                                      : EXCUSED_STREAK_TO_WARN_OF;
    if (server->failure_streak < least)
        return;
    server->has_warned = true;
    server->next_warning_at = now + TIME_BETWEEN_WARNINGS;
    struct text streak = {0};
    passive_describe_streak(server, &streak);
    log_event(LOG_WARNING, "backend %s/%s is failing but still tried, since %s: %s",
              pool->state->record.name, server->backend->record.name,
              is_alone    ? "no other is up"
              : fall == 0 ? "passive_health.fall is off"
                          : "no peer is known to do better",
              text_string(&streak));
    text_free(&streak);
}

static void set_last_failure(struct server *server, const char *failure, nanos now)
{
    text_clear(&server->last_failure);
    text_add_string(&server->last_failure, failure);
    text_truncate(&server->last_failure, LONGEST_FAILURE);
    server->failed_at = now;
}

void passive_note_failure(struct server *server, const struct work *work, const char *failure,
                          bool was_trial, nanos now)
{
    struct pool_state *state = server->backend->pool;
    pthread_mutex_lock(&state->lock);
    const struct pool *pool = state->current;
    if (failure)
        set_last_failure(server, failure, now);
    if (pool) {
        if (failure && server->failure_streak++ == 0)
            server->streak_began_at = now;
        outlier_count(pool, server, now);
        if (work)
            comparison_note_failure(pool, server, *work, failure != NULL, now);
        if (failure && was_trial && server->ejected_until != 0)
            judge_trial(server, pool, work, now);
        if (failure)
            judge_streak(server, pool, now);
        judge_record(server, pool, false, now);
        if (failure)
            warn_if_still_tried(server, pool, work != NULL, now);
    }
    pthread_mutex_unlock(&state->lock);
}

void passive_note_late_failure(struct server *server, const char *failure, nanos now)
{
    struct pool_state *state = server->backend->pool;
    pthread_mutex_lock(&state->lock);
    set_last_failure(server, failure, now);
    pthread_mutex_unlock(&state->lock);
}

void passive_review(struct server *server, nanos now)
{
    struct pool_state *state = server->backend->pool;
    pthread_mutex_lock(&state->lock);
    if (state->current) {
        judge_streak(server, state->current, now);
        judge_record(server, state->current, true, now);
    }
    pthread_mutex_unlock(&state->lock);
}

void passive_note_success(struct server *server, nanos now)
{
    struct pool_state *pool = server->backend->pool;
    pthread_mutex_lock(&pool->lock);
    bool was_ejected = server->ejected_until != 0;
    if (server->has_warned && !was_ejected)
        log_event(LOG_INFO, "backend %s/%s is no longer failing: it served a client again",
                  pool->record.name, server->backend->record.name);
    end_streak(server);
    if (now >= server->aside_until)
        passive_forgive(server);
    if (was_ejected && server_is_up(server)) {
        health_set_reason(server, now, "it served a client again");
        health_announce(server, now);
    }
    pthread_mutex_unlock(&pool->lock);
}
