#include "daemon/drain.h"

#include "base/log.h"
#include "daemon/supervisor.h"

#define TIME_BETWEEN_LOOKS_AT_A_DRAIN (20 * MILLISECOND)

void daemon_stop_accepting(struct daemon *daemon)
{
    crew_adopt(&daemon->crew);
    ports_release(&daemon->ports, &daemon->entrances);
}

static void look_at_drain(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, drain_timer);
    if (daemon->crew.descriptors.active == 0 || clock_now() >= daemon->drain_deadline)
        daemon->loop.stopping = true;
    else
        timer_start(timer, TIME_BETWEEN_LOOKS_AT_A_DRAIN);
}

static void drain(struct daemon *daemon, nanos timeout)
{
    daemon->drain_deadline = MIN(daemon->drain_deadline, deadline_after(clock_now(), timeout));
    daemon_stop_accepting(daemon);
    daemon->drain_timer.on_expiry = look_at_drain;
    look_at_drain(&daemon->drain_timer);
}

static void begin_drain(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, drain_timer);
    nanos timeout = daemon->runtime.current->config->drain_timeout;
    daemon->crew.is_terminating = true;
    drain(daemon, timeout);
    log_info("draining: %u open, drain_timeout %s; signal again to exit at once",
             daemon->crew.descriptors.active, duration_format(timeout).string);
}

void drain_init(struct daemon *daemon)
{
    daemon->drain_deadline = FOREVER;
    timer_init(&daemon->drain_timer, &daemon->loop, begin_drain);
}

void daemon_terminate(struct daemon *daemon)
{
    bool has_retired = daemon->phase == PHASE_RETIRED;
    nanos delay = has_retired ? 0 : daemon->runtime.current->config->drain_delay;
    if (daemon->phase == PHASE_DRAINING) {
        daemon->loop.stopping = true;
        return;
    }
    daemon->phase = PHASE_DRAINING;
    /* Only the process that the supervisor watches may say that the service is stopping. */
    if (!has_retired && !daemon->inheritance.is_taking_over)
        supervisor_tell("STOPPING=1\nSTATUS=draining");
    if (delay > 0)
        timer_start(&daemon->drain_timer, delay);
    else
        begin_drain(&daemon->drain_timer);
}

static void lend(struct binding *binding, void *unused UNUSED)
{
    binding->is_handed_over = true;
}

void daemon_retire(struct daemon *daemon)
{
    daemon->phase = PHASE_RETIRED;
    daemon->state_file.is_anothers = true;
    timer_stop(&daemon->watchdog_timer);
    timer_stop(&daemon->dns_timer);
    daemon_each_binding(daemon, lend, NULL);
    admin_server_stop_accepting(&daemon->socket);
    admin_server_stop_accepting(&daemon->shared_socket);
    admin_server_stop_accepting(&daemon->http);
    drain(daemon, daemon->runtime.current->config->upgrade_timeout);
}
