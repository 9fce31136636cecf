#include "daemon/reload.h"

#include <inttypes.h>
#include <malloc.h>

#include "base/log.h"
#include "config/diff.h"
#include "daemon/admin/stats_socket.h"
#include "daemon/change.h"
#include "daemon/config_hooks.h"
#include "daemon/supervisor.h"

#define MAX_LINES_LOGGED 60
#define SRV_TARGETS_TIMEOUT (SECOND / 2)

/* A new SRV answer waits a moment for the addresses of its targets. */
static void poll_dns(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, dns_timer);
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
        state_file_save(&daemon->state_file, false);
    }
    timer_start(timer, delay);
}

void reload_init(struct daemon *daemon)
{
    timer_init(&daemon->dns_timer, &daemon->loop, poll_dns);
}

static bool can_change(const struct daemon *daemon, struct text *errors)
{
    if (daemon->phase > PHASE_READY)
        text_add_string(errors, "the daemon is draining to exit; start it again instead\n");
    return daemon->phase <= PHASE_READY;
}

bool daemon_rebuild(struct daemon *daemon, struct text *errors)
{
    struct change change;
    if (!can_change(daemon, errors) ||
        !change_prepare(daemon, daemon->runtime.current->config, &change, errors))
        return false;
    change_commit(daemon, &change);
    return true;
}

static bool apply_file(struct daemon *daemon, struct text *messages, struct text *changes)
{
    if (!can_change(daemon, messages))
        return false;
    stats_socket_restore(daemon, messages); /* even a refused file leaves the daemon reachable */
    struct config *config = config_load_redacted(daemon->config_path, &serving_hooks, messages);
    struct change change;
    bool is_prepared = config && change_prepare(daemon, config, &change, messages);
    if (is_prepared) {
        config_diff(daemon->runtime.current->config, config, changes);
        size_t old_length = messages->length;
        ports_set_modes(&change.sockets, messages);
        variables_redact(&config->variables, messages, old_length);
        change_commit(daemon, &change);
    }
    config_release(config);
    return is_prepared;
}

static void report_success(struct daemon *daemon, struct text *warnings, const struct text *changes,
                           struct text *report)
{
    text_printf(report, "reloaded: generation %" PRIu64 "%s\n%s", daemon->runtime.files_applied,
                changes->length == 0 ? ", no setting changed" : "", text_string(changes));
    log_report(LOG_INFO, report);
    if (daemon->needs_restart.length > 0)
        text_printf(warnings, "%s\n", text_string(&daemon->needs_restart));
    log_lines(LOG_WARNING, text_slice(warnings), MAX_LINES_LOGGED);
    text_add(report, text_slice(warnings));
}

static void report_failure(struct daemon *daemon, const struct text *errors, struct text *report)
{
    struct slice reason = errors->length > 0 ? text_slice(errors) : slice_of("out of memory");
    daemon->reload_failures++;
    text_add(&daemon->reload_error, slice_trim(reason));
    text_printf(report, "reload refused; generation %" PRIu64 " stays in force\n%s\n",
                daemon->runtime.files_applied, text_string(&daemon->reload_error));
    log_report(LOG_ERROR, report);
}

bool daemon_reload(struct daemon *daemon, struct text *report)
{
    struct text messages = {0};
    struct text changes = {0};
    text_free(&daemon->reload_error);
    bool is_supervised = daemon->phase == PHASE_READY;
    if (is_supervised)
        supervisor_notify("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now() / MICROSECOND);
    bool is_applied = apply_file(daemon, &messages, &changes);
    if (is_applied)
        report_success(daemon, &messages, &changes, report);
    else
        report_failure(daemon, &messages, report);
    if (is_supervised)
        supervisor_notify("READY=1\nSTATUS=%s",
                          is_applied ? "serving" : "serving; the last reload was refused");
    state_file_save(&daemon->state_file, false);
    text_free(&messages);
    text_free(&changes);
    malloc_trim(0); /* reading a large file takes far more than keeping it */
    return is_applied;
}
