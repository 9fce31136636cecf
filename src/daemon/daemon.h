/* The state of the running process. It belongs to the control thread, which answers signals, the
 * stats socket and the watchdog, and never waits. The control thread only reads the runtime.
 * Anything that changes the runtime or takes time is a task; see io/task.h. */
#pragma once

#include <limits.h>

#include "base/events.h"
#include "daemon/admin/server.h"
#include "daemon/certificates.h"
#include "daemon/fixed_settings.h"
#include "daemon/history_timer.h"
#include "daemon/older_processes.h"
#include "daemon/state_file.h"
#include "daemon/worker.h"
#include "io/task.h"
#include "upstream/health/prober.h"

#define MAX_LINES_LOGGED 60 /* of one report */

enum phase {
    PHASE_STARTING,
    PHASE_READY,
    PHASE_RETIRED,
    PHASE_DRAINING
};

struct daemon {
    char program_path[PATH_MAX];
    const char *config_path;
    struct loop loop;
    struct conn_context conns;
    struct task_queue tasks;
    struct worker_group workers;
    struct prober prober;
    struct runtime runtime;
    struct ports ports;
    struct inheritance inheritance;
    struct older_processes older;
    struct state_file state_file;
    struct certificate_watch certificates;
    struct daemon_acme *acme; /* NULL until a configuration first has tls.acme */
    struct timer dns_timer;
    struct task dns_task;
    nanos dns_changed_at;
    struct timer watchdog_timer;
    bound_socket_list sockets;
    struct timer sweep_timer;
    struct task sweep_task;
    struct history_timer history; /* only with admin.http */

    struct admin_server socket;
    struct admin_server shared_socket; /* without admin.socket, for commands that name no file */
    struct admin_server http;
    bool is_http_on_loopback; /* this and the next two keep their values from startup */
    bool has_default_socket;
    mode_t admin_mode;
    struct event signals;
    struct task reload_task; /* this and the next two serve HUP, USR1 and USR2 */
    struct task reopen_task;
    struct task upgrade_task;
    pid_t successor_pid;      /* the child that an upgrade has handed over to, or 0 */
    struct address successor; /* the stats socket, once an upgrade has handed it over */

    nanos started_at;
    struct wakeup on_first_checks_done;
    _Atomic enum phase phase;
    nanos drain_deadline;
    struct timer drain_timer;
    bool has_stopped_accepting;

    struct fixed_settings fixed_settings;
    struct text needs_restart;
    struct text reload_error;
    uint64_t reload_failures;
};

/* Visits the listeners' sockets and the stats sockets. */
void daemon_each_binding(struct daemon *daemon, void (*visit)(struct binding *, void *),
                         void *context);

/* For a task. Saves the state file, and waits a bounded time for the write to finish. */
void daemon_save_state(struct daemon *daemon);

/* Logs a report of several lines, and keeps its first line as an event with these details. */
void log_report(enum log_level level, struct event_subject subject, const struct text *report,
                struct slice details);
