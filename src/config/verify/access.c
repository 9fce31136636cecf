/* Checks access rules and applications, and warns of pools that can be reached without their API
 * key. */
#include "config/verify/verify.h"

static void merge_networks(struct reader *reader, struct network_list *list)
{
    size_t count = list->listed.count;
    ARRAY_EACH (file, list->files)
        count += file->networks.count;
    if (count == 0 || !ARENA_ARRAY(reader->arena, list->all, count))
        return;
    ARRAY_EACH (network, list->listed)
        list->all.items[list->all.count++] = *network;
    ARRAY_EACH (file, list->files) {
        ARRAY_EACH (network, file->networks)
            list->all.items[list->all.count++] = *network;
    }
    networks_normalise(&list->all);
}

void verify_access(struct reader *reader, const struct section *section, struct access *access)
{
    merge_networks(reader, &access->allow);
    merge_networks(reader, &access->deny);
    access->is_exclusive = is_key_set(section, "allow") || is_key_set(section, "allow_file");
    if (access->is_exclusive && access->allow.all.count == 0 &&
        reader->purpose == CONFIG_TO_SERVE && !reader->problems->has_error)
        report_warning(reader->problems,
                       position_of(section, is_key_set(section, "allow") ? "allow" : "allow_file"),
                       "no network is allowed, so every client is refused; list one");
}

static void build_router(struct reader *reader, struct application_config *application)
{
    struct router *router = router_create(reader->arena);
    struct rule *rules = arena_allocate(reader->arena, application->paths.count, sizeof *rules);
    for (size_t i = 0; router && rules && i < application->paths.count; i++) {
        struct allowed_path *allowed = &application->paths.items[i];
        rules[i].paths = (slice_list){&allowed->pattern, 1};
        rules[i].methods = (slice_list){&allowed->method, allowed->method.length > 0};
        router_add(router, &rules[i]);
    }
    application->router = router;
}

void verify_applications(struct reader *reader, struct config *config)
{
    struct table owners = {0};
    bool is_valid = !reader->problems->has_error;
    ARRAY_EACH (application, config->applications) {
        ARRAY_EACH (digest, application->key_sha256) {
            const struct application_config *owner = table_get(&owners, digest_slice(digest));
            if (owner && is_valid)
                report_error(
                    reader->problems, position_of(&application->section, "key_sha256"),
                    "duplicate key, which '%s' has too; make a new one with 'evenkeel key NAME'",
                    owner->section.name);
            reader->arena->failed |= !table_put(&owners, digest_slice(digest), application);
        }
        if (is_key_set(&application->section, "paths") && is_valid)
            build_router(reader, application);
    }
    table_free(&owners);
}

/* Two references through which a pool is reached: [false] needs no API key, and [true] needs
 * one. */
struct pool_uses {
    const struct reference *by_needs_key[2];
};

static void record_pool_use(const struct config *config, struct pool_uses *uses,
                            const struct reference *use, bool needs_key)
{
    /* Stops at a pool whose use is already recorded, since its fallbacks were recorded with it. */
    for (const struct reference *pool = use;
         pool->name && !uses[pool->index].by_needs_key[needs_key];
         pool = &config->pools.items[pool->index].fallback_pool)
        uses[pool->index].by_needs_key[needs_key] = use;
}

static void record_pool_uses(const struct config *config, const struct listener_config *listener,
                             struct pool_uses *uses)
{
    bool has_catch_all = false;
    ARRAY_EACH (route, listener->routes) {
        has_catch_all |= rule_matches_everything(&route->match.rule);
        if (route_is_outer(route) && route->is_shadowed)
            continue;
        bool needs_key = route_auth(listener, route)->kind == AUTH_API_KEY;
        ARRAY_EACH (entry, route->split)
            record_pool_use(config, uses, &entry->pool, needs_key);
        if (route->split.count == 0 && !route->redirect.section.is_present &&
            !route->respond.section.is_present && (route->pool.name || route_inherits_pool(route)))
            record_pool_use(config, uses, route->pool.name ? &route->pool : &listener->pool,
                            needs_key);
    }
    if (!has_catch_all)
        record_pool_use(config, uses, &listener->pool, listener->http.auth.kind == AUTH_API_KEY);
}

void warn_of_open_pools(struct reader *reader, const struct config *config)
{
    struct pool_uses *uses = arena_allocate(reader->arena, config->pools.count, sizeof *uses);
    if (!uses || reader->problems->has_error)
        return;
    ARRAY_EACH (listener, config->listeners)
        record_pool_uses(config, listener, uses);
    for (size_t i = 0; i < config->pools.count; i++) {
        const struct reference *open = uses[i].by_needs_key[false];
        const struct reference *guarded = uses[i].by_needs_key[true];
        if (guarded && open)
            report_warning(reader->problems, open->node->position,
                           "pool '%s' is guarded by 'auth: api_key', but can be reached here "
                           "without a key; if that is not meant, guard this way in too",
                           config->pools.items[i].section.name);
        else if (guarded && config->applications.count == 0)
            report_warning(reader->problems, guarded->node->position,
                           "this needs an API key, and the file has no applications; 'evenkeel key "
                           "NAME' makes one");
    }
}
