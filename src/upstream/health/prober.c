#include "upstream/health/prober.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sample/shuffle.h"
#include "io/subprocess.h"
#include "upstream/pool/health.h"

/* Thousands of first checks that began in one turn of the loop would time out waiting for each
 * other. */
#define FIRST_CHECK_STAGGER (40 * MICROSECOND)

bool prober_start(struct prober *prober, struct wakeup *on_all_decided,
                  const struct wakeup_group *on_revoke)
{
    prober->on_all_decided = on_all_decided;
    prober->on_revoke = on_revoke;
    list_init(&prober->command_runs);
    registry_init(&prober->probes, sizeof(struct probe), NULL);
    if (!loop_init(&prober->loop))
        return false;
    return check_context_init(&prober->checks, &prober->loop) &&
           loop_start_thread(&prober->loop, "prober");
}

static void stop_all(void *argument)
{
    struct prober *prober = argument;
    LIST_EACH (node, &prober->probes.records)
        probe_stop(RECORD_AT(node, struct probe));
    command_runs_finish(&prober->command_runs);
}

void prober_stop(struct prober *prober)
{
    if (prober->loop.has_thread)
        loop_call(&prober->loop, stop_all, prober);
    loop_stop_thread(&prober->loop);
    check_context_finish(&prober->checks);
    loop_finish(&prober->loop);
    registry_free(&prober->probes);
}

static bool add_pool_tasks(struct prober *prober, const struct pool *pool, probe_task_list *tasks)
{
    ARRAY_EACH (backend, pool->backends) {
        if (backend->config->unresolved)
            continue;
        char name[64];
        snprintf(name, sizeof name, "%p %" PRIx64, (void *)backend->endpoint,
                 health_check_id(pool->config, backend->config));
        struct probe *probe = registry_hold(&prober->probes, name, NULL, NULL);
        if (!probe)
            return false;
        tasks->items[tasks->count++] = (struct probe_task){probe, backend, .pool = pool->config};
    }
    return true;
}

bool prober_prepare_tasks(struct prober *prober, const struct pool *pools, size_t count,
                          struct record *config_owner, probe_task_list *tasks)
{
    size_t max = 1;
    for (size_t i = 0; i < count; i++)
        max += pools[i].backends.count;
    *tasks = (probe_task_list){.items = calloc(max, sizeof *tasks->items)};
    for (size_t i = 0; i < count; i++) {
        if (!tasks->items || (pools[i].config->health.section.is_present &&
                              !add_pool_tasks(prober, &pools[i], tasks)))
            return false;
    }
    /* Shuffle, so that daemons which start together do not all check a backend at the same
     * moment. */
    shuffle(tasks->items, tasks->count, sizeof *tasks->items, &(struct random){random_seed()});
    for (size_t i = 0; i < tasks->count; i++) {
        tasks->items[i].config_owner = config_owner;
        tasks->items[i].phase = (double)(i + 1) / (double)tasks->count;
    }
    return true;
}

size_t prober_count_descriptors(const probe_task_list *tasks)
{
    size_t count = 0;
    ARRAY_EACH (task, *tasks) {
        const struct health_config *health = &task->pool->health;
        count += health->type == HEALTH_COMMAND ? DESCRIPTORS_PER_SUBPROCESS
                                                : 1 + health->sentinels.count;
    }
    return count;
}

struct task_update {
    struct prober *prober;
    const probe_task_list *tasks;
};

/* Runs on the prober's thread. The control thread waits meanwhile, so its registry is safe to
 * walk. */
static void apply_tasks(void *argument)
{
    struct task_update *update = argument;
    struct prober *prober = update->prober;
    nanos delay = 0;
    prober->update_number++;
    ARRAY_EACH (task, *update->tasks) {
        delay += task->probe->endpoint ? 0 : FIRST_CHECK_STAGGER;
        probe_assign(task, prober, delay);
        task->probe->listed_in = prober->update_number;
    }
    LIST_EACH (node, &prober->probes.records) {
        struct probe *probe = RECORD_AT(node, struct probe);
        if (probe->listed_in != prober->update_number)
            probe_remove(probe);
    }
}

void prober_apply_tasks(struct prober *prober, const probe_task_list *tasks)
{
    loop_call(&prober->loop, apply_tasks, &(struct task_update){prober, tasks});
}

void prober_free_tasks(struct prober *prober, probe_task_list *tasks)
{
    ARRAY_EACH (task, *tasks)
        record_release(&task->probe->record);
    free(tasks->items);
    *tasks = (probe_task_list){0};
    registry_sweep(&prober->probes);
}
