#include "daemon/change.h"

#include <errno.h>
#include <limits.h>

#include "base/log.h"
#include "daemon/machine.h"
#include "daemon/runtime/caches.h"
#include "daemon/runtime/links.h"
#include "daemon/runtime/state.h"

#define SWEEP_INTERVAL SECOND
#define DESCRIPTORS_PER_WORKER (DESCRIPTORS_PER_LOOP + 1 + 2 * PIPES_PER_THREAD) /* 1 for Redis */
#define DESCRIPTORS_PER_DISK_THREAD (DESCRIPTORS_PER_LOOP + 3)
#define DESCRIPTORS_FOR_CONTROL (16 + 2 * ADMIN_MAX_CLIENTS)
#define DESCRIPTORS_ALWAYS_FREE 64

enum change_kind {
    CHANGE_START,
    CHANGE_RELOAD,
    CHANGE_REBUILD, /* from the file that is in force */
};

static void sweep(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, sweep_timer);
    if (runtime_sweep(&daemon->runtime, clock_now()))
        timer_start(timer, SWEEP_INTERVAL);
}

void change_init(struct daemon *daemon)
{
    timer_init(&daemon->sweep_timer, &daemon->loop, sweep);
}

static bool open_log(struct daemon *daemon, const struct access_log_config *config,
                     struct log_target **target, struct text *errors)
{
    struct worker_group *workers = &daemon->workers;
    if (!config->path)
        return true;
    if (!workers->access_log)
        workers->access_log = access_log_start(workers->count);
    *target = workers->access_log ? log_target_open(config) : NULL;
    if (!*target)
        text_printf(errors,
                    "cannot open the access log %s: %s; make it writable, or choose "
                    "another path\n",
                    config->path, strerror(errno));
    return *target != NULL;
}

void daemon_reopen_log(struct daemon *daemon)
{
    struct log_target *target = NULL;
    struct text errors = {0};
    open_log(daemon, &daemon->runtime.current->config->access_log, &target, &errors);
    if (target) {
        access_log_switch(daemon->workers.access_log, target);
        log_info("reopened the access log");
    }
    log_lines(LOG_ERROR, text_slice(&errors), SIZE_MAX);
    text_free(&errors);
}

void change_abandon(struct daemon *daemon, struct change *change)
{
    log_target_close(change->log_target);
    workers_abandon(&daemon->workers);
    prober_free_tasks(&daemon->prober, &change->probes);
    ports_release(&daemon->ports, &change->sockets);
    if (daemon->runtime.current) /* if this fails, the names keep their answers */
        discovery_configure(&daemon->runtime.discovery, daemon->runtime.current->config);
    timer_start(&daemon->dns_timer, 0);
    if (change->generation)
        record_release(&change->generation->record);
    sweep(&daemon->sweep_timer);
}

/* At a start, a backend whose name does not suit its picker is only down; but a reload must not
 * take one down. */
static bool resolve_names(struct discovery *discovery, const struct config *config,
                          enum change_kind kind, struct text *errors)
{
    if (kind == CHANGE_REBUILD)
        return discovery_want_names(discovery, config);
    if (!discovery_configure(discovery, config)) {
        text_add_string(errors, "cannot set up the resolver; check the limits on memory and "
                                "descriptors\n");
        return false;
    }
    discovery_settle(discovery);
    return kind == CHANGE_START || discovery_check_pickers(discovery, config, errors);
}

/* At a start, link tables are opened later, as the user who must go on writing them. */
static bool open_files(struct daemon *daemon, struct change *change, enum change_kind kind,
                       struct text *errors)
{
    const struct generation *next = change->generation;
    return (kind == CHANGE_REBUILD ||
            open_log(daemon, &next->config->access_log, &change->log_target, errors)) &&
           (kind != CHANGE_RELOAD || links_open(next, errors)) && caches_start(next, errors);
}

static bool acquire(struct daemon *daemon, struct change *change, enum change_kind kind,
                    struct text *errors)
{
    struct generation *next = change->generation;
    return ports_hold(&daemon->ports, next, daemon->workers.count, kind != CHANGE_REBUILD,
                      &change->sockets, errors) &&
           prober_prepare_tasks(&daemon->prober, next->pools.items, next->pools.count,
                                &next->record, &change->probes) &&
           open_files(daemon, change, kind, errors) &&
           workers_prepare(&daemon->workers, next, &change->sockets);
}

bool change_prepare(struct daemon *daemon, struct config *config, struct change *change,
                    struct text *errors)
{
    struct runtime *runtime = &daemon->runtime;
    enum change_kind kind = !runtime->current                    ? CHANGE_START
                            : runtime->current->config != config ? CHANGE_RELOAD
                                                                 : CHANGE_REBUILD;
    size_t old_length = errors->length;
    *change = (struct change){0};
    if (resolve_names(&runtime->discovery, config, kind, errors))
        change->generation = runtime_build(runtime, config);
    if (change->generation && acquire(daemon, change, kind, errors))
        return true;
    if (errors->length == old_length)
        text_add_string(errors, "out of memory\n");
    variables_redact(&config->variables, errors, old_length);
    change_abandon(daemon, change);
    return false;
}

/* A client needs two descriptors. Some are kept back, so that checks and the stats socket still
 * work when clients have taken all the rest. */
static void budget_descriptors(struct daemon *daemon, const struct change *change)
{
    size_t limit = machine_raise_descriptor_limit();
    size_t disk_threads = change->generation->caches.count + change->generation->links.count;
    size_t reserved = DESCRIPTORS_FOR_CONTROL + change->probes.count +
                      disk_threads * DESCRIPTORS_PER_DISK_THREAD +
                      daemon->workers.count * (DESCRIPTORS_PER_WORKER + change->sockets.count);
    daemon->workers.descriptors.max = MAX(1, (limit - MIN(reserved, limit / 2)) / 2);
    daemon->workers.scarce_fd_threshold =
        MIN(INT_MAX, limit - MIN(DESCRIPTORS_ALWAYS_FREE, limit / 4));
}

void change_commit(struct daemon *daemon, struct change *change)
{
    budget_descriptors(daemon, change);
    const struct config *config = change->generation->config;
    fixed_settings_compare(&daemon->fixed_settings, config, &daemon->needs_restart);
    log_configure(config->log.level, config->log.format == LOG_AS_JSON);
    runtime_activate(&daemon->runtime, change->generation, clock_now());
    state_restore_observations(&daemon->runtime, change->state, clock_now());
    daemon->runtime.discovery.has_changes = false;
    discovery_sweep(&daemon->runtime.discovery);
    loop_refresh_time(&daemon->loop);
    timer_start(&daemon->dns_timer, 0);
    prober_apply_tasks(&daemon->prober, &change->probes);
    prober_free_tasks(&daemon->prober, &change->probes);
    if (change->log_target)
        access_log_switch(daemon->workers.access_log, change->log_target);
    caches_apply_config(&daemon->runtime);
    workers_commit(&daemon->workers);
    if (!config->access_log.path && daemon->workers.access_log)
        access_log_switch(daemon->workers.access_log, NULL);
    ports_release(&daemon->ports, &daemon->sockets);
    daemon->sockets = change->sockets;
    sweep(&daemon->sweep_timer);
}
