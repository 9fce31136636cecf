/* Puts a probe before each stage of a dry run's pipelines, so that the daemon's own pipelines pay
 * nothing for being watched. The probes also keep a few stages from acting on the world. */
#include "cli/model/dry_run_state.h"
#include "proxy/http/local_response.h"

extern const struct stage_kind short_link_step, mirror_step, purge_handler, files_handler,
    script_folder_handler;

struct probe {
    struct dry_run *run;
    const struct route *route;
    struct stage stage; /* its `kind` is NULL in the pipeline's first probe */
};

static void begin_request(struct dry_run *run, struct exchange *exchange)
{
    struct request *request = exchange_request(exchange);
    if (run->request->scheme)
        request->scheme = slice_of(run->request->scheme);
    if (!(request->head->kinds & KIND(FIELD_REQUEST_ID)))
        run->outcome.id = ARENA_JOIN(&run->arena, request->id);
    /* A split's first turn goes to the pool with the most weight. */
    for (struct upstream_target *target = exchange_pipeline(exchange)->targets; target;
         target = target->next)
        target->cursor = 0;
}

static enum stage_result assume_file(struct exchange *exchange)
{
    const struct http_head *head = &exchange_message(exchange)->head;
    if ((!slice_is(head->method, "GET") && !slice_is(head->method, "HEAD")) ||
        head->upgrade.length > 0)
        return STAGE_NEXT;
    exchange_end(exchange, COMPLETED_FILE);
    return local_response_text(exchange, 200, slice_of(""));
}

static enum stage_result run_probe(struct exchange *exchange, const void *config,
                                   void **state UNUSED)
{
    const struct probe *probe = config;
    const struct stage_kind *kind = probe->stage.kind;
    struct dry_run *run = probe->run;
    if (!kind) {
        begin_request(run, exchange);
        return STAGE_NEXT;
    }

    run->stage = &probe->stage;
    if (kind == &short_link_step)
        dry_run_load_links(run,
                           dry_run_generation(run)->links.items[probe->route->config->links.index]);
    if (run->options.observer)
        run->options.observer->on_stage(run->options.observer, exchange, probe->route, run->stage);
    if (kind == &purge_handler && slice_is(exchange_message(exchange)->head.method, "PURGE") &&
        !cache_start(probe->route->cache))
        return exchange_end(exchange, REJECTED_RESOURCES);
    return kind == &files_handler && !run->options.looks_for_files ? assume_file(exchange)
                                                                   : STAGE_NEXT;
}

static const struct stage_kind probe_stage = {.name = "probe", .run = run_probe};

/* A mirror's copy changes nothing for the request, and whether one is sent is left to chance. */
static bool is_left_out(const struct dry_run *run, const struct stage_kind *kind)
{
    return kind == &mirror_step ||
           (kind == &script_folder_handler && !run->options.looks_for_files);
}

static bool add_probes(struct dry_run *run, const struct route *route)
{
    struct pipeline *pipeline = route->pipeline;
    size_t count = pipeline->stages.count;
    const struct stage *compiled = pipeline->stages.items;
    struct probe *probes = arena_allocate(&pipeline->arena, count + 1, sizeof *probes);
    struct stage *stages = arena_allocate(&pipeline->arena, 2 * count + 1, sizeof *stages);
    if (!probes || !stages)
        return false;

    struct stage *end = stages;
    probes[count] = (struct probe){run, route, {0}};
    *end++ = (struct stage){&probe_stage, &probes[count]};
    for (size_t i = 0; i < count; i++) {
        probes[i] = (struct probe){run, route, compiled[i]};
        *end++ = (struct stage){&probe_stage, &probes[i]};
        if (!is_left_out(run, compiled[i].kind))
            *end++ = compiled[i];
    }
    pipeline->stages.items = stages;
    pipeline->stages.count = pipeline->route_stage_count = end - stages;
    return true;
}

bool dry_run_watch_stages(struct dry_run *run)
{
    ARRAY_EACH (frontend, dry_run_generation(run)->frontends) {
        if (!frontend->default_route.pipeline)
            continue;
        for (size_t i = 0; i <= frontend->config->routes.count; i++) {
            if (!add_probes(run, i == 0 ? &frontend->default_route : &frontend->routes[i - 1]))
                return false;
        }
    }
    return true;
}

const struct route *dry_run_route_of(const struct exchange *exchange)
{
    return ((const struct probe *)exchange_pipeline(exchange)->stages.items[0].config)->route;
}
