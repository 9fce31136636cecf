#include "daemon/change.h"

#include <errno.h>
#include <limits.h>

#include "base/log.h"
#include "buffer/budget.h"
#include "daemon/acme.h"
#include "daemon/drain.h"
#include "daemon/log_output.h"
#include "daemon/machine.h"
#include "daemon/runtime/caches.h"
#include "daemon/runtime/links.h"
#include "daemon/runtime/state.h"

#define SWEEP_INTERVAL SECOND
#define DESCRIPTORS_PER_WORKER (DESCRIPTORS_PER_LOOP + 1 + 2 * PIPES_PER_THREAD) /* 1 for Redis */
#define DESCRIPTORS_PER_DISK_THREAD (DESCRIPTORS_PER_LOOP + 3)
#define DESCRIPTORS_FOR_TRACING (DESCRIPTORS_PER_LOOP + 1)
#define DESCRIPTORS_FOR_ACME (DESCRIPTORS_PER_LOOP + 4)
#define DESCRIPTORS_FOR_CONTROL (16 + 2 * ADMIN_MAX_CLIENTS)
#define DESCRIPTORS_ALWAYS_FREE 64

enum change_kind {
    CHANGE_START,
    CHANGE_RELOAD,
    CHANGE_REBUILD, /* new DNS answers or overrides, with the same configuration */
};

static void sweep(struct daemon *daemon)
{
    if (runtime_sweep(&daemon->runtime, clock_now()))
        timer_start(&daemon->sweep_timer, SWEEP_INTERVAL);
    task_unlock(&daemon->tasks);
    runtime_sweep_stores(&daemon->runtime);
    task_lock(&daemon->tasks);
}

static void run_sweep(struct task *task)
{
    sweep(CONTAINER_OF(task, struct daemon, sweep_task));
}

static void on_sweep_timer(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, sweep_timer);
    task_submit(&daemon->tasks, &daemon->sweep_task);
}

void change_init(struct daemon *daemon)
{
    timer_init(&daemon->sweep_timer, &daemon->loop, on_sweep_timer);
    task_init(&daemon->sweep_task, run_sweep, NULL);
}

bool change_is_allowed(const struct daemon *daemon, struct text *errors)
{
    if (daemon->phase > PHASE_READY)
        text_add_string(errors, "the daemon is draining to exit; start it again instead\n");
    return daemon->phase <= PHASE_READY;
}

static bool open_log(struct daemon *daemon, const struct access_log_config *config,
                     struct log_target **target, struct text *errors)
{
    struct worker_group *workers = &daemon->workers;
    if (!access_log_is_on(config) && !workers->access_log)
        return true;
    if (!workers->access_log)
        workers->access_log = access_log_start(workers->count);
    task_unlock(&daemon->tasks);
    *target = workers->access_log ? log_target_open(workers->access_log, config) : NULL;
    if (!*target && config->path)
        text_printf(errors,
                    "cannot open the access log %s: %s; make it writable, or choose "
                    "another path\n",
                    config->path, strerror(errno));
    else if (!*target)
        text_printf(errors, "cannot start the access log: %s; raise the limits\n", strerror(errno));
    task_lock(&daemon->tasks);
    return *target != NULL;
}

static bool start_exporter(struct daemon *daemon, const struct generation *next,
                           struct text *errors)
{
    struct worker_group *workers = &daemon->workers;
    if (!next->collector || workers->exporter)
        return true;
    workers->exporter = exporter_start(workers->count);
    if (!workers->exporter)
        text_printf(errors, "cannot start the thread for tracing: %s; raise the limits\n",
                    strerror(errno));
    return workers->exporter != NULL;
}

void daemon_reopen_log(struct daemon *daemon)
{
    struct log_target *target = NULL;
    struct text errors = {0};
    const struct access_log_config *config = &daemon->runtime.current->config->access_log;
    if (access_log_is_on(config))
        open_log(daemon, config, &target, &errors);
    if (target) {
        access_log_reopen(daemon->workers.access_log, target);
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
    sweep(daemon);
}

static void await_names(struct daemon *daemon)
{
    struct discovery *discovery = &daemon->runtime.discovery;
    nanos deadline = clock_now() + DISCOVERY_SETTLE_TIMEOUT;
    while (!discovery_is_settled(discovery) && clock_now() < deadline &&
           daemon->phase <= PHASE_READY) {
        discovery_advance(discovery);
        task_yield(&daemon->tasks);
    }
}

/* At startup, a backend whose name does not suit its picker is just marked down. A reload is
 * refused instead, since it must not take a backend down. */
static bool resolve_names(struct daemon *daemon, const struct config *config, enum change_kind kind,
                          struct text *errors)
{
    struct discovery *discovery = &daemon->runtime.discovery;
    if (kind == CHANGE_REBUILD)
        return discovery_want_names(discovery, config);
    if (!discovery_configure(discovery, config)) {
        text_add_string(errors, "cannot set up the resolver; check the limits on memory and "
                                "descriptors\n");
        return false;
    }
    await_names(daemon);
    return kind == CHANGE_START || discovery_check_pickers(discovery, config, errors);
}

/* At startup, link tables are opened later, after the switch to the user who will write them. */
static bool open_files(struct daemon *daemon, struct change *change, enum change_kind kind,
                       struct text *errors)
{
    const struct generation *next = change->generation;
    if (kind != CHANGE_REBUILD &&
        !open_log(daemon, &next->config->access_log, &change->log_target, errors))
        return false;
    task_unlock(&daemon->tasks);
    bool are_open = kind != CHANGE_RELOAD || links_open(next, errors);
    task_lock(&daemon->tasks);
    return are_open && caches_start(next, errors);
}

static bool build(struct daemon *daemon, struct config *config, struct change *change)
{
    change->generation = runtime_begin_build(&daemon->runtime, config);
    task_unlock(&daemon->tasks);
    bool is_built =
        change->generation && runtime_finish_build(&daemon->runtime, change->generation);
    task_lock(&daemon->tasks);
    return is_built;
}

static bool acquire(struct daemon *daemon, struct change *change, enum change_kind kind,
                    struct text *errors)
{
    struct generation *next = change->generation;
    return change_is_allowed(daemon, errors) &&
           ports_hold(&daemon->ports, next, daemon->workers.count, kind != CHANGE_REBUILD,
                      &change->sockets, errors) &&
           prober_prepare_tasks(&daemon->prober, next->pools.items, next->pools.count,
                                &next->record, &change->probes) &&
           start_exporter(daemon, next, errors) && open_files(daemon, change, kind, errors) &&
           (kind == CHANGE_REBUILD || daemon_acme_prepare(daemon, next, errors)) &&
           change_is_allowed(daemon, errors) &&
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
    *change = (struct change){.is_new_file = kind != CHANGE_REBUILD};
    if (log_output_prepare(&config->log, kind == CHANGE_START, errors) &&
        resolve_names(daemon, config, kind, errors) && build(daemon, config, change) &&
        acquire(daemon, change, kind, errors))
        return true;
    if (errors->length == old_length)
        text_add_string(errors, "out of memory\n");
    variables_redact(&config->variables, errors, old_length);
    change_abandon(daemon, change);
    return false;
}

/* Each client connection needs two descriptors. Some descriptors are reserved, so that health
 * checks and the stats socket still work when clients have taken all the rest. */
static void budget_descriptors(struct daemon *daemon, const struct change *change)
{
    size_t limit = machine_raise_descriptor_limit();
    size_t disk_threads = change->generation->caches.count + change->generation->links.count;
    size_t reserved = DESCRIPTORS_FOR_CONTROL + prober_count_descriptors(&change->probes) +
                      disk_threads * DESCRIPTORS_PER_DISK_THREAD +
                      (daemon->workers.exporter ? DESCRIPTORS_FOR_TRACING : 0) +
                      (daemon->acme ? DESCRIPTORS_FOR_ACME : 0) +
                      daemon->workers.count * (DESCRIPTORS_PER_WORKER + change->sockets.count);
    daemon->workers.descriptors.max = MAX(1, (limit - MIN(reserved, limit / 2)) / 2);
    daemon->workers.scarce_fd_threshold =
        MIN(INT_MAX, limit - MIN(DESCRIPTORS_ALWAYS_FREE, limit / 4));
}

/* The caches are configured first and without the lock, since that may be slow. The stats then see
 * all other changes at once. */
void change_commit(struct daemon *daemon, struct change *change)
{
    const struct config *config = change->generation->config;
    if (change->is_new_file)
        log_output_commit(&config->log);
    task_unlock(&daemon->tasks);
    caches_apply_config(&daemon->runtime, change->generation);
    task_lock(&daemon->tasks);

    budget_configure(&config->buffers);
    budget_descriptors(daemon, change);
    fixed_settings_compare(&daemon->fixed_settings, config, &daemon->needs_restart);
    runtime_activate(&daemon->runtime, change->generation, clock_now());
    authenticators_activate(&change->generation->authenticators, &daemon->runtime.auth_states,
                            &daemon->loop, &daemon->workers.items[0].context.upstream);
    certificates_commit(daemon);
    state_restore_observations(&daemon->runtime, change->state, clock_now());
    daemon->runtime.discovery.has_changes = false;
    discovery_sweep(&daemon->runtime.discovery);
    loop_refresh_time(&daemon->loop);
    timer_start(&daemon->dns_timer, 0);
    prober_apply_tasks(&daemon->prober, &change->probes);
    prober_free_tasks(&daemon->prober, &change->probes);
    if (change->log_target)
        access_log_switch(daemon->workers.access_log, change->log_target);
    daemon->workers.next_log = change->log_target ? &config->access_log : NULL;
    workers_commit(&daemon->workers);
    daemon->workers.next_log = NULL;
    daemon_acme_commit(daemon);
    if (daemon->workers.exporter)
        exporter_set_collector(daemon->workers.exporter, change->generation->collector);
    ports_release(&daemon->ports, &daemon->sockets);
    daemon->sockets = change->sockets;
    if (daemon->has_stopped_accepting)
        daemon_stop_accepting(daemon);
    sweep(daemon);
}
