#include "upstream/health/prober.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sample/shuffle.h"
#include "upstream/pool/health.h"

/* Thousands of first checks begun in one turn would use up their own timeout. */
#define GAP_BETWEEN_FIRST_CHECKS (40 * MICROSECOND)

bool prober_start(struct prober *prober, struct wakeup *on_all_decided,
                  const struct wakeup_group *on_revoke)
{
    prober->on_all_decided = on_all_decided;
    prober->on_revoke = on_revoke;
    registry_init(&prober->probes, sizeof(struct probe), NULL);
    if (!loop_init(&prober->loop))
        return false;
    conn_context_init(&prober->conns, &prober->loop);
    return loop_start_thread(&prober->loop, "prober");
}

static void stop_all(void *prober)
{
    LIST_EACH (node, &((struct prober *)prober)->probes.records)
        probe_stop(RECORD_AT(node, struct probe));
}

void prober_stop(struct prober *prober)
{
    if (prober->loop.has_thread)
        loop_call(&prober->loop, stop_all, prober);
    loop_stop_thread(&prober->loop);
    conn_context_finish(&prober->conns);
    loop_finish(&prober->loop);
    registry_free(&prober->probes);
}

static bool plan_pool(struct prober *prober, const struct pool *pool, probe_plan *plan)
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
        plan->items[plan->count++] = (struct probe_task){probe, backend, .pool = pool->config};
    }
    return true;
}

bool prober_plan(struct prober *prober, const struct pool *pools, size_t count,
                 struct record *declaration, probe_plan *plan)
{
    size_t max = 1;
    for (size_t i = 0; i < count; i++)
        max += pools[i].backends.count;
    *plan = (probe_plan){.items = calloc(max, sizeof *plan->items)};
    for (size_t i = 0; i < count; i++) {
        if (!plan->items ||
            (pools[i].config->health.section.is_present && !plan_pool(prober, &pools[i], plan)))
            return false;
    }
    /* Or all the daemons of a fleet, started together, would check each backend at one moment. */
    shuffle(plan->items, plan->count, sizeof *plan->items, &(struct random){random_seed()});
    for (size_t i = 0; i < plan->count; i++) {
        plan->items[i].declaration = declaration;
        plan->items[i].phase = (double)(i + 1) / (double)plan->count;
    }
    return true;
}

struct handover {
    struct prober *prober;
    const probe_plan *plan;
};

/* The control thread waits meanwhile, so its registry may be walked. */
static void follow(void *argument)
{
    struct handover *handover = argument;
    struct prober *prober = handover->prober;
    nanos delay = 0;
    prober->plan_number++;
    ARRAY_EACH (task, *handover->plan) {
        delay += task->probe->endpoint ? 0 : GAP_BETWEEN_FIRST_CHECKS;
        probe_assign(task, prober, delay);
        task->probe->listed_in = prober->plan_number;
    }
    LIST_EACH (node, &prober->probes.records) {
        struct probe *probe = RECORD_AT(node, struct probe);
        probe->is_leaving = probe->listed_in != prober->plan_number;
        if (probe->is_leaving && probe->has_result)
            probe_stop(probe);
    }
}

void prober_follow(struct prober *prober, const probe_plan *plan)
{
    loop_call(&prober->loop, follow, &(struct handover){prober, plan});
}

void prober_drop_plan(struct prober *prober, probe_plan *plan)
{
    ARRAY_EACH (task, *plan)
        record_release(&task->probe->record);
    free(plan->items);
    *plan = (probe_plan){0};
    registry_sweep(&prober->probes);
}
