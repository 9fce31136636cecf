#include "daemon/reload.h"

#include <inttypes.h>
#include <malloc.h>

#include "base/log.h"
#include "config/diff.h"
#include "daemon/admin/stats_socket.h"
#include "daemon/change.h"
#include "daemon/config_hooks.h"
#include "daemon/supervisor.h"

#define SRV_TARGETS_TIMEOUT (SECOND / 2)

struct changes {
    struct text for_log;
    struct text for_page;
};

/* Applies new DNS answers. A new SRV answer first waits briefly for the addresses of its
 * targets. */
static void poll_dns(struct task *task)
{
    struct daemon *daemon = CONTAINER_OF(task, struct daemon, dns_task);
    struct discovery *discovery = &daemon->runtime.discovery;
    nanos delay = discovery_advance(discovery);
    if (!discovery->has_changes || daemon->phase > PHASE_READY) {
        daemon->dns_changed_at = clock_now();
    } else if (discovery_is_settled(discovery) ||
               clock_now() - daemon->dns_changed_at > SRV_TARGETS_TIMEOUT) {
        struct text errors = {0};
        delay = daemon_rebuild(daemon, &errors) ? 0 : SECOND;
        log_lines(LOG_ERROR, text_slice(&errors), MAX_LINES_LOGGED);
        text_free(&errors);
        state_file_save_unless_failing(&daemon->state_file);
    }
    if (daemon->phase != PHASE_RETIRED)
        timer_start(&daemon->dns_timer, delay);
}

static void on_dns_timer(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, dns_timer);
    task_submit(&daemon->tasks, &daemon->dns_task);
}

void reload_init(struct daemon *daemon)
{
    timer_init(&daemon->dns_timer, &daemon->loop, on_dns_timer);
    task_init(&daemon->dns_task, poll_dns, NULL);
}

bool daemon_rebuild(struct daemon *daemon, struct text *errors)
{
    struct change change;
    if (!change_is_allowed(daemon, errors) ||
        !change_prepare(daemon, daemon->runtime.current->config, &change, errors))
        return false;
    change_commit(daemon, &change);
    return true;
}

static bool apply_file(struct daemon *daemon, struct text *messages, struct changes *changes)
{
    if (!change_is_allowed(daemon, messages))
        return false;
    stats_socket_restore(daemon, messages); /* even a refused file leaves the daemon reachable */
    struct config *old = daemon->runtime.current->config;
    old->refs++; /* so that freeing happens below, without the lock */
    task_unlock(&daemon->tasks);
    struct config *config = config_load_redacted(daemon->config_path, &serving_hooks, messages);
    if (config)
        config_diff(old, config, &changes->for_log);
    if (changes->for_log.length > 0)
        config_diff_public(old, config, &changes->for_page);
    task_lock(&daemon->tasks);

    struct change change;
    bool is_prepared = config && change_prepare(daemon, config, &change, messages);
    if (is_prepared) {
        size_t old_length = messages->length;
        ports_set_modes(&change.sockets, messages);
        variables_redact(&config->variables, messages, old_length);
        text_free(&daemon->reload_error);
        change_commit(daemon, &change);
    }

    task_unlock(&daemon->tasks);
    config_release(config);
    config_release(old);
    malloc_trim(0); /* parsing takes far more memory than the result keeps */
    task_lock(&daemon->tasks);
    return is_prepared;
}

static void report_success(struct daemon *daemon, struct text *warnings, struct changes *changes,
                           struct text *report)
{
    text_printf(report, "reloaded: generation %" PRIu64 "%s\n%s", daemon->runtime.files_applied,
                changes->for_log.length == 0 ? ", no setting changed" : "",
                text_string(&changes->for_log));
    if (daemon->needs_restart.length > 0) {
        text_printf(warnings, "%s\n", text_string(&daemon->needs_restart));
        text_add(&changes->for_page, text_slice(&daemon->needs_restart));
    }
    log_report(LOG_INFO, ABOUT(EVENT_RELOAD), report, text_slice(&changes->for_page));
    log_lines(LOG_WARNING, text_slice(warnings), MAX_LINES_LOGGED);
    text_add(report, text_slice(warnings));
}

static void report_failure(struct daemon *daemon, const struct text *errors, struct text *report)
{
    struct slice reason = errors->length > 0 ? text_slice(errors) : slice_of("out of memory");
    daemon->reload_failures++;
    text_free(&daemon->reload_error);
    text_add(&daemon->reload_error, slice_trim(reason));
    text_printf(report, "reload refused; generation %" PRIu64 " stays in force\n%s\n",
                daemon->runtime.files_applied, text_string(&daemon->reload_error));
    log_report(LOG_ERROR, ABOUT(EVENT_RELOAD), report, text_slice(&daemon->reload_error));
}

bool daemon_reload(struct daemon *daemon, struct text *report)
{
    struct text messages = {0};
    struct changes changes = {0};
    bool is_supervised = daemon->phase == PHASE_READY;
    if (is_supervised)
        supervisor_notify("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now() / MICROSECOND);
    bool is_applied = apply_file(daemon, &messages, &changes);
    if (is_applied)
        report_success(daemon, &messages, &changes, report);
    else
        report_failure(daemon, &messages, report);
    if (is_supervised && daemon->phase == PHASE_READY)
        supervisor_notify("READY=1\nSTATUS=%s",
                          is_applied ? "serving" : "serving; the last reload was refused");
    state_file_save(&daemon->state_file);
    text_free(&messages);
    text_free(&changes.for_log);
    text_free(&changes.for_page);
    return is_applied;
}
