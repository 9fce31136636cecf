#include "daemon/upgrade.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "daemon/acme.h"
#include "daemon/admin/stats_socket.h"
#include "daemon/drain.h"
#include "daemon/program_error.h"
#include "daemon/runtime/caches.h"
#include "daemon/runtime/links.h"
#include "daemon/runtime/state.h"
#include "daemon/runtime/state_events.h"
#include "daemon/runtime/state_failures.h"
#include "daemon/runtime/state_routes.h"
#include "daemon/supervisor.h"

#define READY_TIMEOUT (20 * SECOND)
#define MAX_REPORT_SIZE 65536
#define POLL_INTERVAL_MS 50

struct handover {
    struct daemon *daemon;
    posix_spawn_file_actions_t actions;
    struct text state;
    int state_fd;
    int report_fds[2];
    pid_t child;
};

static void inherit_fd(struct handover *handover, int fd)
{
    handover->state.failed |= posix_spawn_file_actions_adddup2(&handover->actions, fd, fd) != 0;
}

static void add_binding(struct binding *binding, void *context)
{
    struct handover *handover = context;
    if (binding_is_unreachable(binding))
        return; /* the new process binds the address again, or says why it cannot */
    for (unsigned socket_index = 0; socket_index < binding->count; socket_index++) {
        text_printf(&handover->state, "socket %d %s\n", binding->fds[socket_index],
                    binding->address.both_families ? "both" : "one");
        inherit_fd(handover, binding->fds[socket_index]);
    }
}

static bool write_handover_state(struct handover *handover)
{
    handover->state_fd = memfd_create("evenkeel-state", MFD_CLOEXEC);
    if (handover->state_fd < 0 || pipe2(handover->report_fds, O_CLOEXEC) != 0)
        return false;
    struct task_queue *tasks = &handover->daemon->tasks;
    task_unlock(tasks);
    state_write(&handover->daemon->runtime, clock_now(), &handover->state);
    state_write_failures(&handover->daemon->runtime, clock_now(), &handover->state);
    task_lock(tasks);
    /* These two need the lock, since the stats and a timer change what they read. */
    state_write_routes(&handover->daemon->runtime, &handover->state);
    history_timer_write(&handover->daemon->history, &handover->state);
    daemon_each_binding(handover->daemon, add_binding, handover);
    older_processes_write(&handover->daemon->older, &handover->state);
    inherit_fd(handover, handover->state_fd);
    inherit_fd(handover, handover->report_fds[1]);

    task_unlock(tasks);
    state_write_events(&handover->state);
    state_add_checksum(&handover->state);
    errno = ENOMEM;
    bool is_written = !handover->state.failed &&
                      file_write_to(handover->state_fd, text_slice(&handover->state)) &&
                      lseek(handover->state_fd, 0, SEEK_SET) == 0;
    int error = errno;
    task_lock(tasks);
    errno = error;
    return is_written;
}

/* Starts the new process. WATCHDOG_PID is left out of its environment, so that it will feed the
 * watchdog. */
static bool spawn(struct handover *handover)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **variables = calloc(count + 2, sizeof(char *));
    if (!variables)
        return false;
    char ours[64];
    snprintf(ours, sizeof ours, UPGRADE_VARIABLE "=%d,%d", handover->state_fd,
             handover->report_fds[1]);
    char **end = variables;
    *end++ = ours;
    for (char **each = environ; *each; each++) {
        if (!slice_starts_with(slice_of(*each), UPGRADE_VARIABLE "=") &&
            !slice_starts_with(slice_of(*each), "WATCHDOG_PID="))
            *end++ = *each;
    }
    char *program = handover->daemon->program_path;
    char *arguments[] = {program, "run", "-c", (char *)handover->daemon->config_path, NULL};
    int error =
        posix_spawn(&handover->child, program, &handover->actions, NULL, arguments, variables);
    free(variables);
    errno = error;
    return error == 0;
}

static bool is_told_to_stop(const struct handover *handover)
{
    return handover->daemon->phase == PHASE_DRAINING;
}

/* Reads the new process's report. Returns false if the deadline passes first, or if this process is
 * told to stop. */
static bool read_child_report(struct handover *handover, struct text *message)
{
    struct pollfd report = {handover->report_fds[0], POLLIN, 0};
    nanos deadline = clock_now() + READY_TIMEOUT;
    while (clock_now() < deadline && !is_told_to_stop(handover)) {
        if (poll(&report, 1, POLL_INTERVAL_MS) <= 0)
            continue;
        char buffer[4096];
        ssize_t length = read(report.fd, buffer, sizeof buffer);
        text_add(message, (struct slice){buffer, MAX(length, 0)});
        if (length <= 0 || message->length > MAX_REPORT_SIZE ||
            slice_is(text_slice(message), UPGRADE_READY))
            return true;
    }
    return false;
}

/* Reaps the new process and says why it failed. A process that is already exiting gets a moment to
 * finish before it is killed, so that its own exit status is reported. */
static void explain_failure(const struct handover *handover, bool has_ended,
                            const struct text *message, struct text *report)
{
    pid_t child = handover->child;
    int status = 0;
    pid_t ended = 0;
    for (int tries = 0; has_ended && tries < 40 && (ended = waitpid(child, &status, WNOHANG)) == 0;
         tries++)
        poll(NULL, 0, POLL_INTERVAL_MS);
    if (ended != child && kill(child, SIGKILL) == 0)
        waitpid(child, &status, 0);
    if (is_told_to_stop(handover))
        text_add_string(report, "this process was told to stop, and has stopped the new one\n");
    else if (message->length > 0)
        text_printf(report, "the new program did not start:\n%s", text_string(message));
    else if (ended != child)
        text_printf(report, "the new program was not ready within %s, and was stopped\n",
                    duration_format(READY_TIMEOUT).string);
    else if (WIFSIGNALED(status))
        text_printf(report, "the new program died of SIG%s\n", sigabbrev_np(WTERMSIG(status)));
    else
        text_printf(report, "the new program exited with status %d before it was ready\n",
                    WEXITSTATUS(status));
    if (ended == child && message->length == 0 && !is_told_to_stop(handover))
        program_error_add(handover->daemon->program_path, report);
}

static bool await_child(struct handover *handover, struct text *report)
{
    struct text message = {0};
    close(handover->report_fds[1]);
    handover->report_fds[1] = -1;
    task_unlock(&handover->daemon->tasks);
    bool has_reported = read_child_report(handover, &message);
    task_lock(&handover->daemon->tasks);
    bool is_cancelled = is_told_to_stop(handover) && kill(handover->child, SIGTERM) == 0;
    bool is_ready = !is_cancelled && slice_is(text_slice(&message), UPGRADE_READY);
    if (is_ready) {
        supervisor_notify("MAINPID=%d", handover->child);
        text_printf(report, UPGRADE_DONE_FORMAT, handover->child, getpid());
    } else {
        task_unlock(&handover->daemon->tasks);
        explain_failure(handover, has_reported || is_cancelled, &message, report);
        task_lock(&handover->daemon->tasks);
    }
    text_free(&message);
    return is_ready;
}

static bool start_successor(struct daemon *daemon, struct text *report)
{
    if (getpid() == 1) {
        text_add_string(report, "as process 1 it cannot hand over, since its exit would end the "
                                "container; start a new container instead\n");
        return false;
    }
    struct handover handover = {daemon, .state_fd = -1, .report_fds = {-1, -1}};
    posix_spawn_file_actions_init(&handover.actions);
    bool is_written = write_handover_state(&handover);
    bool is_ready = false;
    if (is_told_to_stop(&handover))
        text_add_string(report, "this process was told to stop\n");
    else if (!is_written || !spawn(&handover))
        text_printf(report, "cannot start %s: %s\n", daemon->program_path, strerror(errno));
    else
        is_ready = await_child(&handover, report);
    daemon->successor_pid = is_ready ? handover.child : 0;
    int fds[] = {handover.state_fd, handover.report_fds[0], handover.report_fds[1]};
    for (size_t i = 0; i < LENGTH_OF(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    posix_spawn_file_actions_destroy(&handover.actions);
    text_free(&handover.state);
    return is_ready;
}

/* Rebinds deleted stats sockets first, because the new process chooses their default folder from
 * the sockets that it inherits. */
static void restore_stats_sockets(struct daemon *daemon)
{
    struct text warnings = {0};
    stats_socket_restore(daemon, &warnings);
    log_lines(LOG_WARNING, text_slice(&warnings), SIZE_MAX);
    text_free(&warnings);
}

static bool hand_over(struct daemon *daemon, struct text *outcome)
{
    if (daemon->phase != PHASE_READY) {
        text_add_string(outcome,
                        "this process is starting or on its way out; wait until one is ready\n");
        return false;
    }
    restore_stats_sockets(daemon);
    daemon_acme_hand_over(daemon);
    daemon_save_state(daemon);
    daemon->state_file.is_owned_elsewhere = true;
    task_unlock(&daemon->tasks);
    caches_release_folders(&daemon->runtime);
    links_release_files(&daemon->runtime);
    task_lock(&daemon->tasks);
    if (start_successor(daemon, outcome))
        return true;

    daemon_acme_start(daemon);
    daemon->state_file.is_owned_elsewhere = false;
    state_file_save(&daemon->state_file);
    task_unlock(&daemon->tasks);
    caches_reacquire_folders(&daemon->runtime);
    links_reacquire_files(&daemon->runtime);
    task_lock(&daemon->tasks);
    return false;
}

/* A first line that ends in a colon only introduces the others. */
static struct slice errors_in(struct slice outcome)
{
    struct slice rest = outcome;
    struct slice first = slice_split(&rest, '\n');
    return first.length > 0 && first.data[first.length - 1] == ':' ? rest : outcome;
}

bool daemon_upgrade(struct daemon *daemon, struct text *report)
{
    struct text outcome = {0};
    bool is_done = hand_over(daemon, &outcome);
    loop_refresh_time(&daemon->loop);
    text_printf(report, "%s%s",
                is_done ? "" : "upgrade refused, and nothing has changed: ", text_string(&outcome));
    log_report(is_done ? LOG_INFO : LOG_ERROR, ABOUT(EVENT_UPGRADE), report,
               is_done ? slice_of("") : errors_in(text_slice(&outcome)));
    text_free(&outcome);
    if (is_done)
        daemon_retire(daemon);
    return is_done;
}
