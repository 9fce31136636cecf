#include "upstream/pool/health.h"

#include <math.h>
#include <stdio.h>

#include "base/events.h"
#include "base/hash.h"
#include "upstream/pool/load.h"
#include "upstream/pool/queue.h"
#include "upstream/pool/recent_failures.h"
#include "upstream/pool/share.h"
#include "upstream/pool/stall.h"
#include "upstream/pool/streak.h"

#define MAX_REASON_LENGTH 255
#define OPERATOR_SAID "the operator said "

static uint64_t hash_string(uint64_t seed, const char *string)
{
    return hash_seeded(slice_of(string ? string : ""), seed);
}

static uint64_t hash_login(uint64_t seed, const struct login *login)
{
    return hash_string(hash_string(seed, login->user), login->password);
}

static uint64_t hash_database_check(uint64_t id, const struct health_config *health)
{
    id = hash_login(hash_login(id, &health->login), &health->sentinel_login);
    id = hash_string(hash_string(id, health->database), health->master_name);
    id = hash_pair(hash_pair(hash_pair(id, health->role), health->quorum), health->uses_starttls);
    ARRAY_EACH (sentinel, health->sentinels)
        id = hash_string(id, sentinel->text);
    ARRAY_EACH (argument, health->command)
        id = hash_string(id, *argument);
    ARRAY_EACH (variable, health->env)
        id = hash_string(id, *variable);
    return id;
}

uint64_t health_check_id(const struct pool_config *pool, const struct backend_config *backend)
{
    const struct health_config *health = &pool->health;
    if (!health->section.is_present || backend->unresolved)
        return 0;
    uint64_t id =
        hash_pair(health->type, backend->health_port ? backend->health_port : health->port);
    id = hash_string(hash_string(id, health->path), health->host);
    id = hash_pair(id, health_proxy_version(pool));
    id = hash_pair(hash_string(id, health->service), health->protocol);
    id = hash_pair(id, health->tls.client ? health->tls.client->settings_id : 0);
    ARRAY_EACH (header, health->headers)
        id = hash_seeded(header->value, hash_seeded(header->name, id));
    ARRAY_EACH (step, health->steps)
        id = hash_seeded(step->expect, hash_seeded(step->send, id));
    ARRAY_EACH (range, health->status)
        id = hash_pair(hash_pair(id, range->first), range->last);
    if (health->expect.length > 0)
        id = hash_seeded(health->expect, id);
    return (is_database_check(health) ? hash_database_check(id, health) : id) | 1;
}

void health_set_reason(struct endpoint *endpoint, nanos now, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_clear(&endpoint->reason);
    text_vprintf(&endpoint->reason, format, arguments);
    text_truncate(&endpoint->reason, MAX_REASON_LENGTH);
    va_end(arguments);
    endpoint->changed_at = now;
}

bool health_is_failing(const struct endpoint *endpoint)
{
    return endpoint_is_up(endpoint) &&
           (endpoint->failure_streak > 0 || endpoint->failed_checks > 0 ||
            (endpoint->has_latest_try_failed && endpoint->failed_at >= endpoint->changed_at));
}

/* Writes how an endpoint that is up fails, or nothing if it does not. */
static void describe_failures(const struct endpoint *endpoint, bool with_recent, struct text *out)
{
    nanos now = clock_now();
    if (endpoint->failure_streak > 0)
        streak_describe(endpoint, out);
    else if (with_recent && recent_failures_exist(endpoint, now))
        recent_failures_describe(endpoint, out, now);
    unsigned checks = endpoint->failed_checks;
    if (checks > 0)
        text_printf(out, "%s%u check%s failed, too few to take it out: %s",
                    out->length > 0 ? "; " : "", checks, checks == 1 ? "" : "s",
                    text_string(&endpoint->check_failure));
}

static void describe(const struct endpoint *endpoint, bool with_recent, struct text *out)
{
    bool is_up = endpoint_is_up(endpoint);
    if (is_up)
        describe_failures(endpoint, with_recent, out);
    bool is_failing = out->length > 0;
    if (!is_failing)
        text_add(out, text_slice(&endpoint->reason));
    /* An outlier's reason names no failure, and a trial may have failed in a new way. */
    const char *failure = text_string(&endpoint->last_failure);
    if (endpoint->ejected_until != 0 && !strstr(text_string(out), failure))
        text_printf(out, "; last failure: %s", failure);
    if (endpoint->operator_state != ADMIN_STATE_ENABLED && !strstr(text_string(out), OPERATOR_SAID))
        text_printf(out, "; " OPERATOR_SAID "%s", admin_state_names[endpoint->operator_state]);
    else if (endpoint->operator_state < endpoint->admin_state && (!is_up || is_failing))
        text_printf(out, "; its agent said %s",
                    endpoint->admin_state == ADMIN_STATE_DRAINING ? "drain" : "maint");
}

void health_describe(const struct endpoint *endpoint, struct text *out)
{
    describe(endpoint, true, out);
}

static void log_state(const struct endpoint *endpoint)
{
    enum backend_status state = endpoint_status(endpoint);
    struct text reason = {0};
    describe(endpoint, false, &reason);
    log_event(state == STATE_DOWN ? LOG_WARNING : LOG_INFO, about_backend(endpoint),
              "backend %s/%s is %s: %s", endpoint->backend->pool->record.name,
              endpoint->backend->record.name, backend_state_names[state], text_string(&reason));
    text_free(&reason);
}

/* Draining or disabling an endpoint does not replace the reason why it is down or still being
 * checked. */
static void record_admin_state_change(struct endpoint *endpoint, enum backend_status was,
                                      const char *reason, nanos now)
{
    if (endpoint_is_up(endpoint))
        health_set_reason(endpoint, now, "%s", reason);
    else if (endpoint_status(endpoint) != was)
        endpoint->changed_at = now;
}

static void update_slow_start(struct endpoint *endpoint, nanos now)
{
    enum backend_status state = endpoint_status(endpoint);
    if (state == STATE_UP && endpoint->needs_slow_start)
        endpoint->slow_start_at = now;
    if (state != STATE_CHECKING)
        endpoint->needs_slow_start = state != STATE_UP;
}

void health_publish_change(struct endpoint *endpoint, nanos now)
{
    log_state(endpoint);
    update_slow_start(endpoint, now);
    share_recount(endpoint->backend->pool);
    queue_rescan(endpoint->backend->pool, now);
}

static void update_admin_state(struct endpoint *endpoint)
{
    enum admin_state by_agent = MAX(
        endpoint->agent_state, endpoint->percent == 0 ? ADMIN_STATE_DRAINING : ADMIN_STATE_ENABLED);
    endpoint->admin_state = MAX(endpoint->operator_state, by_agent);
}

static void apply_operator_state(struct endpoint *endpoint, enum admin_state admin_state,
                                 bool was_listed, nanos now)
{
    if (endpoint->operator_state == admin_state)
        return;
    enum backend_status was = endpoint_status(endpoint);
    endpoint->operator_state = admin_state;
    update_admin_state(endpoint);
    update_slow_start(endpoint, now);
    char reason[32];
    snprintf(reason, sizeof reason, OPERATOR_SAID "%s",
             admin_state == ADMIN_STATE_ENABLED ? "enable" : admin_state_names[admin_state]);
    record_admin_state_change(endpoint, was, reason, now);
    if (was_listed)
        log_state(endpoint);
}

static void apply_check_config(const struct backend *backend, const struct pool_config *pool,
                               bool was_listed, nanos now)
{
    struct endpoint *endpoint = backend->endpoint;
    uint64_t check_id = health_check_id(pool, backend->config);
    uint64_t load_id =
        hash_string(hash_pair(check_id, pool->health.load.kind), pool->health.load.name);
    if (!was_listed || load_id != endpoint->load_id)
        endpoint->load_expires = 0;
    endpoint->load_id = load_id;

    bool is_invalidated = !was_listed || check_id != endpoint->check_id;
    bool ends_ejection = endpoint->ejected_until != 0 && pool->passive_health.fall == 0;
    if (!is_invalidated && !ends_ejection)
        return;
    bool was_up = endpoint_is_up(endpoint);
    streak_reset(endpoint);
    if (is_invalidated) {
        endpoint->check_id = check_id;
        endpoint->contrary_checks = 0;
        endpoint->failed_checks = 0;
        endpoint->agent_says_down = false;
        endpoint->agent_state = ADMIN_STATE_ENABLED;
        endpoint->percent = 100;
        update_admin_state(endpoint);
        endpoint->verdict = check_id != 0 ? VERDICT_CHECKING : VERDICT_UP;
    }
    update_slow_start(endpoint, now);
    if (was_listed && was_up && endpoint_is_up(endpoint))
        return;
    health_set_reason(endpoint, now, "%s",
                      !is_invalidated ? "passive_health was switched off"
                      : check_id == 0 ? "no health check is set"
                      : was_listed    ? "its check has changed"
                                      : "waiting for the first check");
    if (was_listed)
        log_state(endpoint);
}

void health_apply_config(const struct backend *backend, const struct pool_config *pool,
                         bool was_listed, nanos now)
{
    struct endpoint *endpoint = backend->endpoint;
    if (backend->config->unresolved) {
        endpoint->verdict = VERDICT_DOWN;
        health_set_reason(endpoint, was_listed ? endpoint->changed_at : now, "%s",
                          backend->config->unresolved);
    } else {
        apply_check_config(backend, pool, was_listed, now);
    }
    apply_operator_state(endpoint, backend->config->admin_state, was_listed, now);
}

void health_inherit(struct endpoint *endpoint, const struct inherited_health *health)
{
    struct pool_state *pool = endpoint->backend->pool;
    pthread_mutex_lock(&pool->lock);
    if (endpoint->check_id == health->check_id) {
        endpoint->verdict = health->is_up ? VERDICT_UP : VERDICT_DOWN;
        endpoint->ejected_until = health->ejected_until;
        endpoint->backoff = health->backoff;
        endpoint->slow_start_at = health->slow_start_at;
        endpoint->needs_slow_start = !endpoint_is_up(endpoint);
        endpoint->agent_state = health->agent.admin_state;
        endpoint->agent_says_down = health->agent.verdict == VERDICT_DOWN;
        endpoint->percent = health->agent.percent;
        update_admin_state(endpoint);
        health_set_reason(endpoint, health->changed_at, "%s", health->reason);
        share_recount(pool);
    }
    pthread_mutex_unlock(&pool->lock);
}

/* A check that reports no load does not erase the load that a response reported. */
static void record_load(struct endpoint *endpoint, const struct health_config *health, double load,
                        nanos now)
{
    if (health->load.kind == LOAD_NONE || (isnan(load) && endpoint->is_load_in_band))
        return;
    endpoint->is_load_in_band = false;
    load_record_report(endpoint, health, load, now);
    load_update_average(endpoint->backend->pool, now);
}

/* Without this, an endpoint that passive health ejected would look down until more traffic came.
 * The streak and the back-off stay, since the check may not be testing what failed.
 * A stalled endpoint stays out, because it was passing its checks all along. */
static void readmit_after_backoff(struct endpoint *endpoint, const char *reason, nanos now)
{
    nanos ejected_until = endpoint->ejected_until;
    if (ejected_until == 0 || now < ejected_until || endpoint_is_stalled(endpoint))
        return;
    endpoint->ejected_until = 0;
    health_set_reason(endpoint, now, "check passed after the back-off: %s", reason);
    health_publish_change(endpoint, now);
}

static void change_verdict(struct endpoint *endpoint, const struct check_result *result, nanos now)
{
    unsigned count = endpoint->contrary_checks;
    bool looked_down = endpoint->verdict != VERDICT_CHECKING && !endpoint_is_up(endpoint);
    nanos changed_at = looked_down && !result->passed ? endpoint->changed_at : now;
    endpoint->contrary_checks = 0;
    endpoint->verdict = result->passed ? VERDICT_UP : VERDICT_DOWN;
    streak_reset(endpoint);
    health_set_reason(endpoint, changed_at, "%u check%s %s: %s", count, count == 1 ? "" : "s",
                      result->passed ? "passed" : "failed", result->reason);
    if (changed_at == now)
        health_publish_change(endpoint, now);
}

static void apply_agent_report(struct endpoint *endpoint, struct check_result *result, nanos now)
{
    const struct agent_report *agent = &result->agent;
    enum admin_state was = endpoint->admin_state;
    enum backend_status state = endpoint_status(endpoint);
    if (agent->has_percent)
        endpoint->percent = agent->percent;
    if (agent->admin_state != ADMIN_STATE_UNSET)
        endpoint->agent_state = agent->admin_state;
    if (agent->verdict != VERDICT_CHECKING)
        endpoint->agent_says_down = agent->verdict == VERDICT_DOWN;
    result->passed = !endpoint->agent_says_down;
    update_admin_state(endpoint);
    if (endpoint->admin_state != was && endpoint->verdict != VERDICT_CHECKING) {
        record_admin_state_change(endpoint, state, result->reason, now);
        health_publish_change(endpoint, now);
    }
}

/* The stats must not go on blaming a failure that has given way to another. A database, for one,
 * can be down for months because of its role, and then because of a wrong password. */
static void refresh_failure(struct endpoint *endpoint, const char *reason)
{
    const char *shown = strstr(text_string(&endpoint->reason), ": ");
    if (!shown || strcmp(shown + strlen(": "), reason) != 0)
        health_set_reason(endpoint, endpoint->changed_at, "%u check%s failed: %s",
                          endpoint->failed_checks, endpoint->failed_checks == 1 ? "" : "s", reason);
}

static void count_failed_checks(struct endpoint *endpoint, const struct check_result *result)
{
    endpoint->failed_checks = result->passed ? 0 : endpoint->failed_checks + 1;
    if (result->passed)
        return;
    text_clear(&endpoint->check_failure);
    text_add_string(&endpoint->check_failure, result->reason);
    text_truncate(&endpoint->check_failure, MAX_REASON_LENGTH);
}

/* Returns true if the verdict changed. An agent's "up" or "down" applies at once, whatever `rise`
 * and `fall` are. So does a database's wrong role, or two primaries could be up together. */
static bool update_verdict(struct endpoint *endpoint, const struct health_config *health,
                           const struct check_result *result, nanos now)
{
    if (endpoint->verdict == (result->passed ? VERDICT_UP : VERDICT_DOWN)) {
        endpoint->contrary_checks = 0;
        if (result->passed)
            readmit_after_backoff(endpoint, result->reason, now);
        else if (!result->agent.is_present || result->agent.verdict == VERDICT_DOWN)
            refresh_failure(endpoint, result->reason);
        return false;
    }
    if (++endpoint->contrary_checks < (result->passed ? health->rise : health->fall) &&
        endpoint->verdict != VERDICT_CHECKING && result->agent.verdict == VERDICT_CHECKING &&
        !result->has_wrong_role)
        return false;
    change_verdict(endpoint, result, now);
    return true;
}

bool health_record_check(struct endpoint *endpoint, const struct health_config *health,
                         struct check_result *result, nanos now)
{
    struct pool_state *pool = endpoint->backend->pool;
    bool revokes = false;
    pthread_mutex_lock(&pool->lock);
    if (result->check_id == endpoint->check_id) {
        if (result->agent.is_present)
            apply_agent_report(endpoint, result, now);
        /* No worker writes these two counters, so the lock's holder may use worker 0's row. */
        counters_add(&endpoint->backend->counters, 0,
                     result->passed ? CHECKS_PASSED : CHECKS_FAILED, 1);
        record_load(endpoint, health, result->load, now);
        count_failed_checks(endpoint, result);
        revokes = update_verdict(endpoint, health, result, now) && !result->passed &&
                  health->close_sessions;
        endpoint->revocations += revokes;
    }
    pthread_mutex_unlock(&pool->lock);
    return revokes;
}
