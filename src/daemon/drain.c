#include "daemon/drain.h"

#include "base/log.h"
#include "daemon/acme.h"
#include "daemon/supervisor.h"

#define DRAIN_POLL_INTERVAL (20 * MILLISECOND)

void daemon_stop_accepting(struct daemon *daemon)
{
    daemon->has_stopped_accepting = true;
    daemon_acme_stop(daemon);
    workers_abandon(&daemon->workers); /* a task may be in the middle of a change */
    workers_commit(&daemon->workers);
    ports_release(&daemon->ports, &daemon->sockets);
}

static void check_drain(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, drain_timer);
    if (daemon->workers.descriptors.active == 0 || clock_now() >= daemon->drain_deadline)
        daemon->loop.stopping = true;
    else
        timer_start(timer, DRAIN_POLL_INTERVAL);
}

static void drain(struct daemon *daemon, nanos timeout)
{
    daemon->drain_deadline = MIN(daemon->drain_deadline, deadline_after(clock_now(), timeout));
    daemon_stop_accepting(daemon);
    daemon->drain_timer.on_expiry = check_drain;
    check_drain(&daemon->drain_timer);
}

static void begin_drain(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, drain_timer);
    nanos timeout = daemon->runtime.current->config->drain_timeout;
    daemon->workers.is_terminating = true;
    drain(daemon, timeout);
    log_info("draining: %u open, drain_timeout %s; signal again to exit at once",
             daemon->workers.descriptors.active, duration_format(timeout).string);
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
        supervisor_notify("STOPPING=1\nSTATUS=draining");
    if (delay > 0)
        timer_start(&daemon->drain_timer, delay);
    else
        begin_drain(&daemon->drain_timer);
}

static void mark_handed_over(struct binding *binding, void *unused UNUSED)
{
    binding->is_handed_over = true;
}

void daemon_retire(struct daemon *daemon)
{
    daemon->phase = PHASE_RETIRED;
    daemon->successor = daemon->socket.binding->address;
    timer_stop(&daemon->watchdog_timer);
    timer_stop(&daemon->dns_timer);
    daemon_each_binding(daemon, mark_handed_over, NULL);
    admin_server_stop_accepting(&daemon->socket);
    admin_server_stop_accepting(&daemon->shared_socket);
    admin_server_stop_accepting(&daemon->http);
    drain(daemon, daemon->runtime.current->config->upgrade_timeout);
}
