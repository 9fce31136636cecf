#include "daemon/change.h"

#include <errno.h>
#include <limits.h>

#include "base/log.h"
#include "daemon/machine.h"
#include "daemon/runtime/caches.h"
#include "daemon/runtime/links.h"
#include "daemon/runtime/state.h"

#define TIME_BETWEEN_SWEEPS SECOND
#define DESCRIPTORS_PER_WORKER (DESCRIPTORS_PER_LOOP + 1 + 2 * PIPES_PER_THREAD) /* 1 for Redis */
#define DESCRIPTORS_PER_KEEPER (DESCRIPTORS_PER_LOOP + 3)
#define DESCRIPTORS_FOR_CONTROL (16 + 2 * ADMIN_MOST_CLIENTS)
#define DESCRIPTORS_ALWAYS_FREE 64

enum occasion {
    AT_START,
    AT_RELOAD,
    AT_REBUILD, /* from the file that is in force */
};

static void sweep(struct timer *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, sweep_timer);
    if (runtime_sweep(&daemon->runtime, clock_now()))
        timer_start(timer, TIME_BETWEEN_SWEEPS);
}

void change_init(struct daemon *daemon)
{
    timer_init(&daemon->sweep_timer, &daemon->loop, sweep);
}

static bool open_log(struct daemon *daemon, const struct access_log_config *config,
                     struct log_target **target, struct text *errors)
{
    struct crew *crew = &daemon->crew;
    if (!config->path)
        return true;
    if (!crew->access_log)
        crew->access_log = access_log_start(crew->count);
    *target = crew->access_log ? log_target_open(config) : NULL;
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
        access_log_switch(daemon->crew.access_log, target);
        log_info("reopened the access log");
    }
    log_lines(LOG_ERROR, text_slice(&errors), SIZE_MAX);
    text_free(&errors);
}

void change_abandon(struct daemon *daemon, struct change *change)
{
    log_target_close(change->log_target);
    crew_withdraw(&daemon->crew);
    prober_free_tasks(&daemon->prober, &change->probes);
    ports_release(&daemon->ports, &change->entrances);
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
                          enum occasion occasion, struct text *errors)
{
    if (occasion == AT_REBUILD)
        return discovery_want_names(discovery, config);
    if (!discovery_configure(discovery, config)) {
        text_add_string(errors, "cannot set up the resolver; check the limits on memory and "
                                "descriptors\n");
        return false;
    }
    discovery_settle(discovery);
    return occasion == AT_START || discovery_check_pickers(discovery, config, errors);
}

/* At a start, link tables are opened later, as the user who must go on writing them. */
static bool open_files(struct daemon *daemon, struct change *change, enum occasion occasion,
                       struct text *errors)
{
    const struct generation *next = change->generation;
    return (occasion == AT_REBUILD ||
            open_log(daemon, &next->config->access_log, &change->log_target, errors)) &&
           (occasion != AT_RELOAD || links_open(next, errors)) && caches_start(next, errors);
}

static bool acquire(struct daemon *daemon, struct change *change, enum occasion occasion,
                    struct text *errors)
{
    struct generation *next = change->generation;
    return ports_hold(&daemon->ports, next, daemon->crew.count, occasion != AT_REBUILD,
                      &change->entrances, errors) &&
           prober_prepare_tasks(&daemon->prober, next->pools.items, next->pools.count,
                                &next->record, &change->probes) &&
           open_files(daemon, change, occasion, errors) &&
           crew_offer(&daemon->crew, next, &change->entrances);
}

bool change_prepare(struct daemon *daemon, struct config *config, struct change *change,
                    struct text *errors)
{
    struct runtime *runtime = &daemon->runtime;
    enum occasion occasion = !runtime->current                    ? AT_START
                             : runtime->current->config != config ? AT_RELOAD
                                                                  : AT_REBUILD;
    size_t said_before = errors->length;
    *change = (struct change){0};
    if (resolve_names(&runtime->discovery, config, occasion, errors))
        change->generation = runtime_build(runtime, config);
    if (change->generation && acquire(daemon, change, occasion, errors))
        return true;
    if (errors->length == said_before)
        text_add_string(errors, "out of memory\n");
    variables_redact(&config->variables, errors, said_before);
    change_abandon(daemon, change);
    return false;
}

/* A client needs two descriptors. Some are kept back, so that checks and the stats socket still
 * work when clients have taken all the rest. */
static void share_out_descriptors(struct daemon *daemon, const struct change *change)
{
    size_t limit = machine_raise_descriptor_limit();
    size_t keepers = change->generation->caches.count + change->generation->links.count;
    size_t kept_back = DESCRIPTORS_FOR_CONTROL + change->probes.count +
                       keepers * DESCRIPTORS_PER_KEEPER +
                       daemon->crew.count * (DESCRIPTORS_PER_WORKER + change->entrances.count);
    daemon->crew.descriptors.max = MAX(1, (limit - MIN(kept_back, limit / 2)) / 2);
    daemon->crew.scarce_from = MIN(INT_MAX, limit - MIN(DESCRIPTORS_ALWAYS_FREE, limit / 4));
}

void change_commit(struct daemon *daemon, struct change *change)
{
    share_out_descriptors(daemon, change);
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
        access_log_switch(daemon->crew.access_log, change->log_target);
    caches_follow(&daemon->runtime);
    crew_adopt(&daemon->crew);
    if (!config->access_log.path && daemon->crew.access_log)
        access_log_switch(daemon->crew.access_log, NULL);
    ports_release(&daemon->ports, &daemon->entrances);
    daemon->entrances = change->entrances;
    sweep(&daemon->sweep_timer);
}
