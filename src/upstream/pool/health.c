#include "upstream/pool/health.h"

#include <math.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/log.h"
#include "upstream/pool/load.h"
#include "upstream/pool/passive.h"
#include "upstream/pool/queue.h"
#include "upstream/pool/share.h"

#define LONGEST_REASON 255
#define OPERATOR_SAID "the operator said "

static uint64_t hash_string(uint64_t seed, const char *string)
{
    return hash_seeded(slice_of(string ? string : ""), seed);
}

uint64_t health_check_id(const struct pool_config *pool, const struct backend_config *backend)
{
    const struct health_config *health = &pool->health;
    if (!health->origin.is_present || backend->unresolved)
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
    return id | 1;
}

void health_set_reason(struct server *server, nanos now, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_clear(&server->reason);
    text_vprintf(&server->reason, format, arguments);
    text_truncate(&server->reason, LONGEST_REASON);
    va_end(arguments);
    server->changed_at = now;
}

void health_describe(const struct server *server, struct text *out)
{
    bool is_up = server_is_up(server);
    bool is_failing = is_up && server->failure_streak > 0;
    if (is_failing)
        passive_describe_streak(server, out);
    else
        text_add(out, text_slice(&server->reason));
    if (server->ordered_duty != DUTY_ON && !strstr(text_string(out), OPERATOR_SAID))
        text_printf(out, "; " OPERATOR_SAID "%s", duty_names[server->ordered_duty]);
    else if (server->ordered_duty < server->duty && (!is_up || is_failing))
        text_printf(out, "; its agent said %s", server->duty == DUTY_DRAINING ? "drain" : "maint");
}

static void log_state(const struct server *server)
{
    enum backend_state state = server_state(server);
    struct text reason = {0};
    health_describe(server, &reason);
    log_event(state == STATE_DOWN ? LOG_WARNING : LOG_INFO, "backend %s/%s is %s: %s",
              server->backend->pool->record.name, server->backend->record.name,
              backend_state_names[state], text_string(&reason));
    text_free(&reason);
}

/* An order does not replace the reason why a server is down, or still being checked. */
static void note_new_duty(struct server *server, enum backend_state was, const char *reason,
                          nanos now)
{
    if (server_is_up(server))
        health_set_reason(server, now, "%s", reason);
    else if (server_state(server) != was)
        server->changed_at = now;
}

static void note_warmth(struct server *server, nanos now)
{
    enum backend_state state = server_state(server);
    if (state == STATE_UP && server->is_cold)
        server->warming_since = now;
    if (state != STATE_CHECKING)
        server->is_cold = state != STATE_UP;
}

void health_announce(struct server *server, nanos now)
{
    log_state(server);
    note_warmth(server, now);
    share_recount(server->backend->pool);
    queue_reconsider(server->backend->pool, now);
}

static void work_out_duty(struct server *server)
{
    enum duty by_agent = MAX(server->agent_duty, server->percent == 0 ? DUTY_DRAINING : DUTY_ON);
    server->duty = MAX(server->ordered_duty, by_agent);
}

static void adopt_order(struct server *server, enum duty duty, bool was_listed, nanos now)
{
    if (server->ordered_duty == duty)
        return;
    enum backend_state was = server_state(server);
    server->ordered_duty = duty;
    work_out_duty(server);
    note_warmth(server, now);
    char reason[32];
    snprintf(reason, sizeof reason, OPERATOR_SAID "%s",
             duty == DUTY_ON ? "enable" : duty_names[duty]);
    note_new_duty(server, was, reason, now);
    if (was_listed)
        log_state(server);
}

static void adopt_check(const struct member *member, const struct pool_config *pool,
                        bool was_listed, nanos now)
{
    struct server *server = member->server;
    uint64_t check_id = health_check_id(pool, member->config);
    uint64_t load_id =
        hash_string(hash_pair(check_id, pool->health.load.kind), pool->health.load.name);
    if (!was_listed || load_id != server->load_id)
        server->load_expires = 0;
    server->load_id = load_id;

    bool is_void = !was_listed || check_id != server->check_id;
    bool is_pardoned = server->ejected_until != 0 && pool->passive_health.fall == 0;
    if (!is_void && !is_pardoned)
        return;
    bool was_up = server_is_up(server);
    passive_forgive(server);
    if (is_void) {
        server->check_id = check_id;
        server->contrary_checks = 0;
        server->agent_says_down = false;
        server->agent_duty = DUTY_ON;
        server->percent = 100;
        work_out_duty(server);
        server->verdict = check_id != 0 ? VERDICT_CHECKING : VERDICT_UP;
    }
    note_warmth(server, now);
    if (was_listed && was_up && server_is_up(server))
        return;
    health_set_reason(server, now, "%s",
                      !is_void        ? "passive_health was switched off"
                      : check_id == 0 ? "no health check is set"
                      : was_listed    ? "its check has changed"
                                      : "waiting for the first check");
    if (was_listed)
        log_state(server);
}

void health_adopt(const struct member *member, const struct pool_config *pool, bool was_listed,
                  nanos now)
{
    struct server *server = member->server;
    if (member->config->unresolved) {
        server->verdict = VERDICT_DOWN;
        health_set_reason(server, was_listed ? server->changed_at : now, "%s",
                          member->config->unresolved);
    } else {
        adopt_check(member, pool, was_listed, now);
    }
    adopt_order(server, member->config->duty, was_listed, now);
}

void health_inherit(struct server *server, const struct inherited_health *health)
{
    struct pool_state *pool = server->backend->pool;
    pthread_mutex_lock(&pool->lock);
    if (server->check_id == health->check_id) {
        server->verdict = health->is_up ? VERDICT_UP : VERDICT_DOWN;
        server->ejected_until = health->ejected_until;
        server->backoff = health->backoff;
        server->warming_since = health->warming_since;
        server->is_cold = !server_is_up(server);
        server->agent_duty = health->agent.duty;
        server->agent_says_down = health->agent.verdict == VERDICT_DOWN;
        server->percent = health->agent.percent;
        work_out_duty(server);
        health_set_reason(server, health->changed_at, "%s", health->reason);
        share_recount(pool);
    }
    pthread_mutex_unlock(&pool->lock);
}

/* A check that gives no load does not undo what a response gave. */
static void note_load(struct server *server, const struct health_config *health, double load,
                      nanos now)
{
    if (health->load.kind == LOAD_NONE || (isnan(load) && server->load_came_aside))
        return;
    server->load_came_aside = false;
    load_note_report(server, health, load, now);
    load_average(server->backend->pool, now);
}

/* Without this, a backend that traffic took out would look down until more traffic came. The streak
 * and the back-off stay, since the check may not be testing what failed. */
static void readmit_after_backoff(struct server *server, const char *reason, nanos now)
{
    nanos ejected_until = server->ejected_until;
    if (ejected_until == 0 || now < ejected_until)
        return;
    server->ejected_until = 0;
    health_set_reason(server, now, "check passed after the back-off: %s", reason);
    health_announce(server, now);
}

static void change_verdict(struct server *server, const struct check_result *result, nanos now)
{
    unsigned count = server->contrary_checks;
    bool looked_down = server->verdict != VERDICT_CHECKING && !server_is_up(server);
    nanos changed_at = looked_down && !result->passed ? server->changed_at : now;
    server->contrary_checks = 0;
    server->verdict = result->passed ? VERDICT_UP : VERDICT_DOWN;
    passive_forgive(server);
    health_set_reason(server, changed_at, "%u check%s %s: %s", count, count == 1 ? "" : "s",
                      result->passed ? "passed" : "failed", result->reason);
    if (changed_at == now)
        health_announce(server, now);
}

static void heed_agent(struct server *server, struct check_result *result, nanos now)
{
    const struct agent_report *agent = &result->agent;
    enum duty was = server->duty;
    enum backend_state state = server_state(server);
    if (agent->has_percent)
        server->percent = agent->percent;
    if (agent->duty != DUTY_UNSAID)
        server->agent_duty = agent->duty;
    if (agent->verdict != VERDICT_CHECKING)
        server->agent_says_down = agent->verdict == VERDICT_DOWN;
    result->passed = !server->agent_says_down;
    work_out_duty(server);
    if (server->duty != was && server->verdict != VERDICT_CHECKING) {
        note_new_duty(server, state, result->reason, now);
        health_announce(server, now);
    }
}

/* True if the verdict changed. An agent's own word needs no repeating. */
static bool weigh(struct server *server, const struct health_config *health,
                  const struct check_result *result, nanos now)
{
    if (server->verdict == (result->passed ? VERDICT_UP : VERDICT_DOWN)) {
        server->contrary_checks = 0;
        if (result->passed)
            readmit_after_backoff(server, result->reason, now);
        return false;
    }
    if (++server->contrary_checks < (result->passed ? health->rise : health->fall) &&
        server->verdict != VERDICT_CHECKING && result->agent.verdict == VERDICT_CHECKING)
        return false;
    change_verdict(server, result, now);
    return true;
}

bool health_note_check(struct server *server, const struct health_config *health,
                       struct check_result *result, nanos now)
{
    struct pool_state *pool = server->backend->pool;
    bool revokes = false;
    pthread_mutex_lock(&pool->lock);
    if (result->check_id == server->check_id) {
        if (result->agent.is_present)
            heed_agent(server, result, now);
        /* No worker writes these two, so the lock's holder may use the first worker's row. */
        counters_add(&server->backend->counters, 0, result->passed ? CHECKS_PASSED : CHECKS_FAILED,
                     1);
        note_load(server, health, result->load, now);
        revokes = weigh(server, health, result, now) && !result->passed && health->close_sessions;
        server->cuts += revokes;
    }
    pthread_mutex_unlock(&pool->lock);
    return revokes;
}
