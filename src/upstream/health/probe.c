#include "upstream/health/probe.h"

#include <errno.h>
#include <math.h>

#include "io/socket.h"
#include "upstream/health/prober.h"
#include "upstream/pool/health.h"

#define RETRY_DELAY (100 * MILLISECOND)

static nanos now_for(const struct probe *probe)
{
    return loop_now(&probe->prober->loop);
}

static void schedule_next(struct probe *probe)
{
    nanos now = now_for(probe);
    nanos interval = probe->health->interval;
    if (probe->due_at <= now)
        probe->due_at += ((now - probe->due_at) / interval + 1) * interval;
    probe->is_checking = false;
    timer_start(&probe->timer, probe->due_at - now);
}

static void record_first_result(struct probe *probe)
{
    if (!probe->has_result && --probe->prober->undecided == 0)
        wakeup_send(probe->prober->on_all_decided);
    probe->has_result = true;
}

static void report(struct probe *probe, const struct check_outcome *outcome)
{
    struct check_result result = {probe->check_id, outcome->passed, outcome->reason,
                                  outcome->load,   outcome->agent,  outcome->has_wrong_role};
    if (health_record_check(probe->endpoint, probe->health, &result, now_for(probe)))
        wakeup_group_send(probe->prober->on_revoke);
    record_first_result(probe);
    schedule_next(probe);
    if (probe->is_removed)
        timer_start(&probe->timer, 0);
}

void probe_fail(struct probe *probe, const char *reason)
{
    struct check_outcome outcome = {.load = NAN};
    check_finish(&outcome, false, "%s", reason);
    report(probe, &outcome);
}

void probe_retry(struct probe *probe)
{
    probe->is_checking = false;
    timer_start(&probe->timer, RETRY_DELAY);
}

/* A local shortage says nothing about the backend, so the check is retried. But a lack of ports can
 * last, so it fails a first check; otherwise the daemon might never become ready. */
void probe_finish(struct probe *probe, const struct check_outcome *outcome, int error)
{
    if (!is_local_shortage(error) || (error == EADDRNOTAVAIL && !probe->has_result))
        report(probe, outcome);
    else
        probe_retry(probe);
}

struct address probe_address(const struct probe *probe)
{
    struct address address = probe->endpoint->address;
    unsigned port = probe->backend->health_port ? probe->backend->health_port : probe->health->port;
    if (port != 0)
        address_set_port(&address, port);
    return address;
}

static const struct probe_method *method_of(const struct probe *probe)
{
    const struct probe_method *method = check_kind_of(probe->health)->method;
    return method ? method : &conn_method;
}

static void begin_check(struct probe *probe)
{
    /* The timer may fire a little before `due_at`, so move `due_at` past this check. */
    if (probe->has_result && probe->due_at < now_for(probe) + probe->health->interval / 2)
        probe->due_at += probe->health->interval;
    probe->is_checking = true;
    timer_start(&probe->timer, probe->health->timeout);
    method_of(probe)->start(probe);
}

static void on_timer(struct timer *timer)
{
    struct probe *probe = CONTAINER_OF(timer, struct probe, timer);
    if (probe->is_removed && probe->has_result)
        probe_stop(probe);
    else if (probe->is_checking)
        method_of(probe)->time_out(probe);
    else
        begin_check(probe);
}

void probe_assign(const struct probe_task *task, struct prober *prober, nanos delay)
{
    struct probe *probe = task->probe;
    bool is_new = probe->endpoint == NULL;
    bool is_rescheduled = is_new || probe->health->interval != task->pool->health.interval;
    probe->health = &task->pool->health;
    probe->proxy_version = health_proxy_version(task->pool);
    probe->backend = task->backend->config;
    probe->pool_name = task->pool->section.name;
    probe->is_removed = false;
    record_hold(task->config_owner);
    if (!is_new)
        record_release(probe->config_owner);
    probe->config_owner = task->config_owner;
    if (is_new) {
        /* An endpoint can have a verdict before its first probe, if an upgrade passed one on. */
        probe->has_result = task->backend->endpoint->verdict != VERDICT_CHECKING;
        probe->is_checking = false;
        probe->prober = prober;
        probe->endpoint = task->backend->endpoint;
        probe->check_id = health_check_id(task->pool, probe->backend);
        record_hold(&probe->endpoint->record);
        record_hold(&probe->record);
        prober->undecided += !probe->has_result;
        timer_init(&probe->timer, &prober->loop, on_timer);
    }
    if (!is_rescheduled)
        return;
    /* If the interval has grown, the check that was due still runs, or the load would go stale. */
    nanos now = now_for(probe);
    nanos was_due_at = probe->due_at;
    probe->due_at = now + (nanos)(task->phase * (double)probe->health->interval);
    if (!probe->is_checking)
        timer_start(&probe->timer,
                    !probe->has_result
                        ? delay
                        : (is_new ? probe->due_at : MIN(was_due_at, probe->due_at)) - now);
}

void probe_stop(struct probe *probe)
{
    if (!probe->endpoint)
        return;
    timer_stop(&probe->timer);
    method_of(probe)->stop(probe);
    record_first_result(probe);
    record_release(&probe->endpoint->record);
    record_release(probe->config_owner);
    probe->endpoint = NULL;
    record_release(&probe->record);
}

void probe_remove(struct probe *probe)
{
    probe->is_removed = true;
    if (probe->endpoint && probe->has_result &&
        !(probe->is_checking && check_kind_of(probe->health)->needs_clean_end))
        probe_stop(probe);
}
