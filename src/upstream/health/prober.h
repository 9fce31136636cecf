/* The thread that runs all health checks, so that neither traffic nor a long reload delays one.
 * These functions are for the control thread. */
#pragma once

#include "io/wakeup.h"
#include "upstream/health/probe.h"

struct prober {
    struct loop loop;
    struct check_context checks;
    struct registry probes;
    struct list command_runs; /* the programs of command checks, until each is reaped */
    uint64_t update_number;
    atomic_size_t undecided; /* probes that have no result yet */
    struct wakeup *on_all_decided;
    const struct wakeup_group *on_revoke;
};

typedef ARRAY_OF(struct probe_task) probe_task_list;

/* `prober` must be zeroed. Call prober_stop even on failure. */
bool prober_start(struct prober *prober, struct wakeup *on_all_decided,
                  const struct wakeup_group *on_revoke);
void prober_stop(struct prober *prober);

/* Allocates all that checking these pools will need, and changes nothing. Probes hold
 * `config_owner` for as long as they read the pools. */
bool prober_prepare_tasks(struct prober *prober, const struct pool *pools, size_t count,
                          struct record *config_owner, probe_task_list *tasks);

/* How many descriptors these tasks' checks can have open at once. */
size_t prober_count_descriptors(const probe_task_list *tasks);

/* Makes the prober check these tasks' endpoints, and removes every other probe. */
void prober_apply_tasks(struct prober *prober, const probe_task_list *tasks);

/* Call this whether or not the tasks were applied. */
void prober_free_tasks(struct prober *prober, probe_task_list *tasks);
