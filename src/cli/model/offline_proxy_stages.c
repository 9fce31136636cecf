/* Puts a hook before each stage of an offline proxy's pipelines, so that the daemon's own pipelines
 * pay nothing for being watched. The hooks also keep a few stages from acting on the world. */
#include "cli/model/offline_proxy_state.h"
#include "proxy/http/local_response.h"

extern const struct stage_kind short_link_step, mirror_step, purge_handler, files_handler,
    script_folder_handler;

struct hook {
    struct offline_proxy *proxy;
    const struct route *route;
    struct stage stage; /* its `kind` is NULL in the pipeline's first hook */
};

static void begin_request(struct offline_proxy *proxy, struct exchange *exchange)
{
    struct request *request = exchange_request(exchange);
    if (proxy->request->scheme)
        request->scheme = slice_of(proxy->request->scheme);
    if (!(request->head->kinds & KIND(FIELD_REQUEST_ID)))
        proxy->outcome.id = ARENA_JOIN(&proxy->arena, request->id);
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

static enum stage_result run_hook(struct exchange *exchange, const void *config,
                                  void **state UNUSED)
{
    const struct hook *hook = config;
    const struct stage_kind *kind = hook->stage.kind;
    struct offline_proxy *proxy = hook->proxy;
    if (!kind) {
        begin_request(proxy, exchange);
        return STAGE_NEXT;
    }

    proxy->stage = &hook->stage;
    if (kind == &short_link_step)
        offline_proxy_load_links(
            proxy, offline_proxy_generation(proxy)->links.items[hook->route->config->links.index]);
    if (proxy->options.observer)
        proxy->options.observer->on_stage(proxy->options.observer, exchange, hook->route,
                                          proxy->stage);
    if (kind == &purge_handler && slice_is(exchange_message(exchange)->head.method, "PURGE") &&
        !cache_start(hook->route->cache))
        return exchange_end(exchange, REJECTED_RESOURCES);
    return kind == &files_handler && !proxy->options.looks_for_files ? assume_file(exchange)
                                                                     : STAGE_NEXT;
}

static const struct stage_kind hook_stage = {.name = "hook", .run = run_hook};

/* A mirror's copy changes nothing for the request, and whether one is sent is left to chance. */
static bool is_left_out(const struct offline_proxy *proxy, const struct stage_kind *kind)
{
    return kind == &mirror_step ||
           (kind == &script_folder_handler && !proxy->options.looks_for_files);
}

static bool add_hooks(struct offline_proxy *proxy, const struct route *route)
{
    struct pipeline *pipeline = route->pipeline;
    size_t count = pipeline->stages.count;
    const struct stage *compiled = pipeline->stages.items;
    struct hook *hooks = arena_allocate(&pipeline->arena, count + 1, sizeof *hooks);
    struct stage *stages = arena_allocate(&pipeline->arena, 2 * count + 1, sizeof *stages);
    if (!hooks || !stages)
        return false;

    struct stage *end = stages;
    hooks[count] = (struct hook){proxy, route, {0}};
    *end++ = (struct stage){&hook_stage, &hooks[count]};
    for (size_t i = 0; i < count; i++) {
        hooks[i] = (struct hook){proxy, route, compiled[i]};
        *end++ = (struct stage){&hook_stage, &hooks[i]};
        if (!is_left_out(proxy, compiled[i].kind))
            *end++ = compiled[i];
    }
    pipeline->stages.items = stages;
    pipeline->stages.count = pipeline->route_stage_count = end - stages;
    return true;
}

bool offline_proxy_watch_stages(struct offline_proxy *proxy)
{
    offline_proxy_replace_auth(proxy);
    ARRAY_EACH (frontend, offline_proxy_generation(proxy)->frontends) {
        if (!frontend->default_route.pipeline)
            continue;
        for (size_t i = 0; i <= frontend->config->routes.count; i++) {
            if (!add_hooks(proxy, i == 0 ? &frontend->default_route : &frontend->routes[i - 1]))
                return false;
        }
    }
    return true;
}

const struct route *offline_proxy_route_of(const struct exchange *exchange)
{
    return ((const struct hook *)exchange_pipeline(exchange)->stages.items[0].config)->route;
}
