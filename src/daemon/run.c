#include "daemon/run.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/events.h"
#include "daemon/acme.h"
#include "daemon/admin/commands.h"
#include "daemon/admin/stats_socket.h"
#include "daemon/change.h"
#include "daemon/config_hooks.h"
#include "daemon/drain.h"
#include "daemon/machine.h"
#include "daemon/privileges.h"
#include "daemon/reload.h"
#include "daemon/runtime/caches.h"
#include "daemon/runtime/links.h"
#include "daemon/runtime/state.h"
#include "daemon/runtime/state_failures.h"
#include "daemon/runtime/state_routes.h"
#include "daemon/supervisor.h"
#include "daemon/upgrade.h"

/* Every worker must answer first, so a hung worker makes the watchdog fire. */
static void feed_watchdog(struct timer *timer)
{
    workers_ping(&CONTAINER_OF(timer, struct daemon, watchdog_timer)->workers);
    supervisor_notify("WATCHDOG=1");
    timer_start(timer, supervisor_watchdog_interval());
}

static void mark_owned(struct binding *binding, void *unused UNUSED)
{
    binding->is_handed_over = false;
}

/* Inherited sockets get their modes last, so that an upgrade which fails has changed nothing. */
static void set_socket_modes(struct daemon *daemon)
{
    struct text warnings = {0};
    ports_set_modes(&daemon->sockets, &warnings);
    variables_redact(&daemon->runtime.current->config->variables, &warnings, 0);
    stats_socket_restore(daemon, &warnings);
    log_lines(LOG_WARNING, text_slice(&warnings), MAX_LINES_LOGGED);
    text_free(&warnings);
}

static void announce_if_ready(struct wakeup *wakeup)
{
    struct daemon *daemon = CONTAINER_OF(wakeup, struct daemon, on_first_checks_done);
    if (daemon->phase != PHASE_STARTING || daemon->prober.undecided > 0)
        return;
    daemon->phase = PHASE_READY;
    set_socket_modes(daemon);
    log_event(LOG_ALWAYS, ABOUT(EVENT_PROCESS), "ready: evenkeel %s, process %d, %zu worker%s",
              EVENKEEL_VERSION, getpid(), daemon->workers.count,
              daemon->workers.count == 1 ? "" : "s");
    /* After an upgrade it is the old process that tells the supervisor. */
    if (!daemon->inheritance.is_taking_over)
        supervisor_notify("READY=1\nSTATUS=serving");
    inheritance_finish(&daemon->inheritance, NULL);
    daemon_each_binding(daemon, mark_owned, NULL);
    daemon->state_file.is_owned_elsewhere = false;
    state_file_save(&daemon->state_file);
    daemon_acme_start(daemon);
    timer_start(&daemon->watchdog_timer, supervisor_watchdog_interval());
}

static void reload_on_signal(struct task *task)
{
    struct text report = {0};
    daemon_reload(CONTAINER_OF(task, struct daemon, reload_task), &report);
    text_free(&report);
}

static void reopen_on_signal(struct task *task)
{
    daemon_reopen_log(CONTAINER_OF(task, struct daemon, reopen_task));
}

static void upgrade_on_signal(struct task *task)
{
    struct text report = {0};
    daemon_upgrade(CONTAINER_OF(task, struct daemon, upgrade_task), &report);
    text_free(&report);
}

/* Reaps the orphans that process 1 inherits, and a successor that has ended. An upgrade and a
 * command check wait for their own children, on other threads, and __WNOTHREAD leaves those. */
static void reap_children(struct daemon *daemon)
{
    while (waitpid(-1, NULL, WNOHANG | __WNOTHREAD) > 0)
        continue;
    if (daemon->successor_pid != 0 && waitpid(daemon->successor_pid, NULL, WNOHANG) != 0)
        daemon->successor_pid = 0;
}

static void handle_signal(struct daemon *daemon, unsigned signal)
{
    if (signal == SIGHUP)
        task_submit(&daemon->tasks, &daemon->reload_task);
    else if (signal == SIGUSR1)
        task_submit(&daemon->tasks, &daemon->reopen_task);
    else if (signal == SIGUSR2)
        task_submit(&daemon->tasks, &daemon->upgrade_task);
    else if (signal == SIGCHLD)
        reap_children(daemon);
    else
        daemon_terminate(daemon);
}

static void on_signal(evutil_socket_t fd, short what UNUSED, void *daemon)
{
    struct signalfd_siginfo received;
    if (read(fd, &received, sizeof received) == sizeof received)
        handle_signal(daemon, received.ssi_signo);
}

/* Blocks the handled signals and returns a signalfd for them, or -1. Call it before any thread
 * starts, so that all threads inherit the mask. */
static int divert_signals(void)
{
    static const int handled[] = {SIGHUP, SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < LENGTH_OF(handled); i++)
        sigaddset(&set, handled[i]);
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGXFSZ, SIG_IGN) == SIG_ERR ||
        signal(SIGCHLD, SIG_DFL) == SIG_ERR || /* if ignored, exit statuses would be lost */
        sigprocmask(SIG_BLOCK, &set, NULL) != 0)
        return -1;
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

static bool start_threads(struct daemon *daemon, unsigned workers, int signal_fd)
{
    if (!loop_init(&daemon->loop) || !task_queue_start(&daemon->tasks, &daemon->loop))
        return false;
    conn_context_init(&daemon->conns, &daemon->loop);
    wakeup_init(&daemon->on_first_checks_done, &daemon->loop, announce_if_ready);
    timer_init(&daemon->watchdog_timer, &daemon->loop, feed_watchdog);
    state_file_init(&daemon->state_file, &daemon->runtime, &daemon->loop);
    daemon->state_file.is_owned_elsewhere = daemon->inheritance.is_taking_over;
    task_init(&daemon->reload_task, reload_on_signal, NULL);
    task_init(&daemon->reopen_task, reopen_on_signal, NULL);
    task_init(&daemon->upgrade_task, upgrade_on_signal, NULL);
    drain_init(daemon);
    change_init(daemon);
    reload_init(daemon);
    certificates_init(daemon);
    event_assign(&daemon->signals, daemon->loop.base, signal_fd, EV_READ | EV_PERSIST, on_signal,
                 daemon);
    return event_add(&daemon->signals, NULL) == 0 && workers_start(&daemon->workers, workers) &&
           prober_start(&daemon->prober, &daemon->on_first_checks_done, &daemon->workers.on_revoke);
}

static bool start(struct daemon *daemon, struct config *config, int signal_fd, struct text *errors)
{
    unsigned workers = config->workers ? config->workers : MIN(machine_cpus(), MAX_WORKERS);
    runtime_init(&daemon->runtime, workers, &daemon->workers.on_capacity);
    daemon->runtime.subset_seed = machine_identity(daemon->config_path);
    ports_init(&daemon->ports, &daemon->inheritance);
    if (!start_threads(daemon, workers, signal_fd)) {
        text_printf(errors, "cannot start %u workers: %s; lower 'workers', or raise the limits\n",
                    workers, strerror(errno));
        return false;
    }
    struct text *state = &daemon->inheritance.state;
    if (daemon->inheritance.is_taking_over &&
        !older_processes_find(&daemon->older, text_slice(state), daemon->config_path)) {
        text_printf(errors, "cannot list the older processes: %s\n", strerror(errno));
        return false;
    }
    if (!daemon->inheritance.is_taking_over && config->state_file)
        state_file_load(config->state_file, state);
    state_restore_inputs(&daemon->runtime, text_slice(state));

    struct change change;
    if (!change_prepare(daemon, config, &change, errors))
        return false;
    if (!stats_socket_open(daemon, &daemon_api, &config->admin, errors) ||
        !privileges_drop(daemon, &change, errors) || !links_open(change.generation, errors)) {
        variables_redact(&config->variables, errors, 0);
        change_abandon(daemon, &change);
        return false;
    }
    change.state = text_slice(state);
    state_restore_routes(&daemon->runtime, change.state);
    /* Failures are read as a share of the history's requests, so they must not go further back. */
    if (!config->admin.http.text || state_has_history(change.state))
        state_restore_failures(&daemon->runtime, change.state, clock_now());
    change_commit(daemon, &change);
    if (config->admin.http.text)
        history_timer_start(&daemon->history, &daemon->runtime, change.state, &daemon->loop);
    announce_if_ready(&daemon->on_first_checks_done);
    return true;
}

static void stop(struct daemon *daemon)
{
    daemon_stop_accepting(daemon);
    task_queue_stop(&daemon->tasks);
    daemon_acme_finish(daemon);
    certificates_finish(daemon);
    authenticators_activate(&(authenticator_list){0}, &daemon->runtime.auth_states, &daemon->loop,
                            NULL);
    workers_abort_sessions(&daemon->workers); /* while tails can still show them */
    stats_socket_close(daemon);
    prober_stop(&daemon->prober);
    workers_stop(&daemon->workers);
    caches_stop(&daemon->runtime);
    state_file_finish(&daemon->state_file);
    registry_free(&daemon->ports.by_address);
    runtime_finish(&daemon->runtime);
    loop_finish(&daemon->loop);
    older_processes_free(&daemon->older);
    fixed_settings_free(&daemon->fixed_settings);
    text_free(&daemon->needs_restart);
    text_free(&daemon->reload_error);
}

static bool serve(struct daemon *daemon, struct config *config, int signal_fd,
                  struct text *messages)
{
    log_configure(config->log.level, config->log.format == LOG_AS_JSON);
    if (config->log.format == LOG_AS_JSON)
        log_lines(LOG_WARNING, text_slice(messages), SIZE_MAX);
    else
        fputs(text_string(messages), stderr);
    text_clear(messages);
    bool has_started = start(daemon, config, signal_fd, messages);
    config_release(config);
    if (has_started) {
        loop_run(&daemon->loop);
        log_info("exiting: %u connections cut", daemon->workers.descriptors.active);
    }
    log_lines(LOG_ERROR, text_slice(messages), SIZE_MAX);
    stop(daemon);
    return has_started;
}

bool daemon_run(const char *config_path)
{
    machine_reserve_descriptors(machine_raise_descriptor_limit());
    int signal_fd = divert_signals();
    if (signal_fd < 0 || !log_start()) {
        fprintf(stderr, "evenkeel: cannot start: %s\n", strerror(errno));
        return false;
    }
    struct daemon daemon = {.config_path = config_path, .started_at = clock_now()};
    machine_program_path(daemon.program_path, sizeof daemon.program_path);
    struct text messages = {0};
    struct config *config = inheritance_receive(&daemon.inheritance, &messages)
                                ? config_load_redacted(config_path, &serving_hooks, &messages)
                                : NULL;
    if (!config && !daemon.inheritance.is_taking_over)
        fputs(text_string(&messages), stderr);
    bool has_served = config && serve(&daemon, config, signal_fd, &messages);
    inheritance_finish(&daemon.inheritance, &messages);
    text_free(&messages);
    log_stop();
    close(signal_fd);
    return has_served;
}
