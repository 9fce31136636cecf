#include "cli/replay/changed_routes.h"

#include "config/schema/schema.h"

static bool values_are_alike(const struct setting *setting, const char *old, const char *new)
{
    struct text a = {0};
    struct text b = {0};
    setting->type->write(setting, old, &a);
    setting->type->write(setting, new, &b);
    bool are_alike = !a.failed && !b.failed && slice_equal(text_slice(&a), text_slice(&b));
    text_free(&a);
    text_free(&b);
    return are_alike;
}

static bool setting_is_alike(const struct setting *setting, const void *old, const void *new);

/* `ignored` has the names of settings, with a space after each. */
static bool sections_are_alike(const struct section_schema *schema, const void *old,
                               const void *new, const char *ignored)
{
    ARRAY_EACH (setting, *schema) {
        bool is_ignored = false;
        for (struct slice rest = slice_of(ignored); rest.length > 0;)
            is_ignored |= slice_is(slice_split(&rest, ' '), setting->name);
        if (!is_ignored && !setting_is_alike(setting, (const char *)old + setting->offset,
                                             (const char *)new + setting->offset))
            return false;
    }
    return true;
}

bool auth_entries_are_alike(const struct auth_config *old, const struct auth_config *new)
{
    return sections_are_alike(&auth_section, old, new, "timeout sign_in copy_headers ");
}

static bool items_are_alike(const struct setting *setting, const void *old, const void *new)
{
    if (!setting->section)
        return values_are_alike(setting, old, new);
    const struct section *a = old;
    const struct section *b = new;
    return (!setting->section->is_switch || a->is_present == b->is_present) &&
           strcmp(a->name ? a->name : "", b->name ? b->name : "") == 0 &&
           sections_are_alike(setting->section, old, new, "");
}

static bool setting_is_alike(const struct setting *setting, const void *old, const void *new)
{
    if (setting->shape == SHAPE_ONE)
        return items_are_alike(setting, old, new);
    const struct any_array *a = old;
    const struct any_array *b = new;
    size_t size = setting_item_size(setting);
    bool are_alike = a->count == b->count;
    for (size_t i = 0; are_alike && i < a->count; i++)
        are_alike = items_are_alike(setting, a->items + i * size, b->items + i * size);
    return are_alike;
}

/* A reference without a name is not set. */
static bool is_pool_alike(const struct pairs *pairs, const struct reference *pool)
{
    if (!pool->name)
        return true;
    const struct pool *old = table_get(
        &offline_proxy_generation(pairs->proxies[OLD])->pools_by_name, slice_of(pool->name));
    return old && sections_are_alike(&pool_section, old->config,
                                     &pairs->configs[NEW]->pools.items[pool->index], "");
}

static bool are_limits_alike(const struct pairs *pairs, const reference_list *limits)
{
    ARRAY_EACH (limit, *limits) {
        if (!pairs->counts_alike[limit->index])
            return false;
    }
    return true;
}

static bool is_route_unchanged(const struct pairs *pairs, const struct listener_pair *pair,
                               const struct route_config *new)
{
    const struct route_pair *route = &pair->routes[new - pair->sides[NEW]->routes.items];
    if (!route->is_unmoved || !route->old || !route->old->outer != !new->outer)
        return false;
    ARRAY_EACH (entry, new->split) {
        if (!is_pool_alike(pairs, &entry->pool))
            return false;
    }
    return sections_are_alike(&route_section, route->old, new, "name routes ") &&
           is_pool_alike(pairs, &new->pool) && are_limits_alike(pairs, &new->limits) &&
           (!new->outer || is_route_unchanged(pairs, pair, new->outer));
}

static void mark_unchanged_routes(struct pairs *pairs, struct listener_pair *pair)
{
    for (enum side side = OLD; side < SIDES; side++)
        pair->is_unchanged[side] =
            arena_allocate(&pairs->arena, pair->sides[side]->routes.count + 1, sizeof(bool));
    const route_list *routes = &pair->sides[NEW]->routes;
    for (size_t i = 0; !pairs->arena.failed && i < routes->count; i++) {
        if (is_route_unchanged(pairs, pair, &routes->items[i]))
            pair->is_unchanged[NEW][i] =
                pair->is_unchanged[OLD][pair->routes[i].old - pair->sides[OLD]->routes.items] =
                    true;
    }
}

void find_changed_routes(struct pairs *pairs)
{
    if (!sections_are_alike(
            &config_section, pairs->configs[OLD], pairs->configs[NEW],
            "listeners pools limits include workers log access_log tracing admin acme ") ||
        pairs->changes_application_limits)
        return;
    ARRAY_EACH (pair, pairs->listeners) {
        const struct listener_config *new = pair->sides[NEW];
        if (new &&sections_are_alike(&listener_section, pair->sides[OLD], new, "routes ") &&
            is_pool_alike(pairs, &new->pool) && are_limits_alike(pairs, &new->limits))
            mark_unchanged_routes(pairs, pair);
    }
}
