#include "cli/replay/pairs.h"

#include "cli/model/movement.h"
#include "cli/replay/changed_routes.h"

#define MAX_UNCHANGED_TRIAL_KEYS 4

static void put(struct pairs *pairs, struct table *table, struct slice key, const void *value)
{
    pairs->arena.failed |= !table_put(table, key, (void *)value);
}

/* Routes. */

static void spell_part(struct slice part, struct text *out)
{
    text_add_number(out, part.length, 10, 0);
    text_add_string(out, ":");
    text_add(out, part);
}

/* Two rules have the same spelling only if they have the same conditions. */
static struct slice spell_rule(const struct rule *rule, struct arena *arena)
{
    struct text out = {0};
    const slice_list *lists[] = {&rule->hosts, &rule->paths, &rule->server_names, &rule->methods};
    for (size_t i = 0; i < LENGTH_OF(lists); i++, text_add_string(&out, ";")) {
        ARRAY_EACH (item, *lists[i])
            spell_part(*item, &out);
    }
    const parameter_list *values[] = {&rule->headers, &rule->query, &rule->cookies};
    for (size_t i = 0; i < LENGTH_OF(values); i++, text_add_string(&out, ";")) {
        ARRAY_EACH (item, *values[i]) {
            spell_part(item->name, &out);
            spell_part(item->value, &out);
        }
    }
    const named_regex_list *regexes[] = {&rule->header_regexes, &rule->cookie_regexes};
    for (size_t i = 0; i < LENGTH_OF(regexes); i++, text_add_string(&out, ";")) {
        ARRAY_EACH (item, *regexes[i]) {
            spell_part(item->name, &out);
            spell_part(slice_of(item->regex.text), &out);
        }
    }
    spell_part(slice_of(rule->path_regex.text ? rule->path_regex.text : ""), &out);
    ARRAY_EACH (network, rule->clients)
        spell_part(slice_of(network_format(network).string), &out);
    struct slice spelling = ARENA_JOIN(arena, text_slice(&out));
    arena->failed |= out.failed;
    text_free(&out);
    return spelling;
}

/* A route without a name is called by its position, as in "3", "api.3" or "site.yaml#3". */
static bool is_numbered(const struct route_config *route)
{
    const char *name = route->section.name;
    size_t length = strlen(name);
    while (length > 0 && is_one_of(name[length - 1], "0123456789"))
        length--;
    return (name[length] != '\0' && (length == 0 || is_one_of(name[length - 1], ".#"))) ||
           (route->outer && is_numbered(route->outer));
}

/* A numbered route is known by its conditions, since adding a route renumbers those after it. */
static void pair_routes(struct pairs *pairs, struct listener_pair *pair)
{
    const route_list *old = &pair->sides[OLD]->routes;
    const route_list *new = &pair->sides[NEW]->routes;
    struct arena scratch = {0};
    struct table by_rule = {0};
    pair->routes = arena_allocate(&pairs->arena, new->count + 1, sizeof *pair->routes);
    pair->has_unmoved = arena_allocate(&pairs->arena, old->count + 1, sizeof(bool));
    bool *is_taken = arena_allocate(&pairs->arena, old->count + 1, sizeof(bool));
    if (pairs->arena.failed)
        return;
    for (size_t i = old->count; i-- > 0;)
        put(pairs, &by_rule, spell_rule(&old->items[i].match.rule, &scratch), &old->items[i]);

    const struct route_config *last_unmoved = NULL;
    for (size_t i = 0; i < new->count; i++) {
        const struct route_config *twin =
            table_get(&by_rule, spell_rule(&new->items[i].match.rule, &scratch));
        if (twin && (!last_unmoved || twin > last_unmoved)) {
            pair->routes[i].is_unmoved = pair->has_unmoved[twin - old->items] = true;
            last_unmoved = twin;
        }
        if (twin && is_numbered(twin) && is_numbered(&new->items[i])) {
            pair->routes[i].old = twin;
            is_taken[twin - old->items] = true;
        }
    }
    for (size_t i = 0; i < new->count; i++) {
        const struct route_config *namesake =
            table_get(&pair->old_routes, slice_of(new->items[i].section.name));
        if (!pair->routes[i].old && namesake && !is_taken[namesake - old->items])
            pair->routes[i].old = namesake;
    }
    pairs->arena.failed |= scratch.failed;
    table_free(&by_rule);
    arena_free(&scratch);
}

bool pair_is_same_route(const struct listener_pair *pair, const struct route *old,
                        const struct route *new)
{
    bool is_old_default = old == &old->frontend->default_route;
    if (new == &new->frontend->default_route)
        return is_old_default;
    return pair->routes[new - new->frontend->routes].old == old->config;
}

/* Listeners. */

static bool shares_address(const struct listener_config *a, const struct listener_config *b)
{
    ARRAY_EACH (first, a->bind) {
        ARRAY_EACH (second, b->bind) {
            if (address_overlaps(&first->address, &second->address))
                return true;
        }
    }
    return false;
}

/* Clients know a listener by its address, so that counts for more than its name. */
static const struct listener_config *successor_of(const struct listener_config *old,
                                                  const struct config *new)
{
    const struct listener_config *best = NULL;
    int best_score = 0;
    ARRAY_EACH (listener, new->listeners) {
        int score = 2 * shares_address(old, listener) +
                    (strcmp(old->section.name, listener->section.name) == 0);
        if (score > best_score) {
            best = listener;
            best_score = score;
        }
    }
    return best;
}

static void note_conditions(struct listener_pair *pair, const struct listener_config *listener)
{
    pair->uses_clients |= access_has_rules(&listener->access);
    ARRAY_EACH (route, listener->routes) {
        const struct rule *rule = &route->match.rule;
        pair->uses_clients |= access_has_rules(&route->access) || rule->clients.count > 0;
        pair->uses_hosts |= rule->hosts.count > 0;
        pair->uses_server_names |= rule->server_names.count > 0;
    }
}

static void pair_listeners(struct pairs *pairs)
{
    if (!ARENA_ARRAY(&pairs->arena, pairs->listeners, pairs->configs[OLD]->listeners.count + 1))
        return;
    ARRAY_EACH (old, pairs->configs[OLD]->listeners) {
        struct listener_pair *pair = &pairs->listeners.items[pairs->listeners.count++];
        pair->sides[OLD] = old;
        pair->sides[NEW] = successor_of(old, pairs->configs[NEW]);
        put(pairs, &pairs->listeners_by_name, slice_of(old->section.name), pair);
        ARRAY_EACH (route, old->routes)
            put(pairs, &pair->old_routes, slice_of(route->section.name), route);
        if (!pair->sides[NEW])
            continue;
        pair_routes(pairs, pair);
        note_conditions(pair, old);
        note_conditions(pair, pair->sides[NEW]);
    }
}

/* Pools and limits. */

static bool places_alike(const struct pool *old, const struct pool *new)
{
    if (old->config->balance != new->config->balance || old->config->ring != new->config->ring ||
        old->config->subset != new->config->subset || old->backends.count != new->backends.count ||
        !keys_are_alike(&old->config->hash_key, &new->config->hash_key))
        return false;
    for (size_t i = 0; i < old->backends.count; i++) {
        const struct backend_config *a = old->backends.items[i].config;
        const struct backend_config *b = new->backends.items[i].config;
        if (strcmp(a->section.name, b->section.name) != 0 || a->weight != b->weight ||
            a->backup != b->backup || a->range.first != b->range.first ||
            a->range.last != b->range.last)
            return false;
    }
    return true;
}

static bool counts_alike(const struct limit_config *a, const struct limit_config *b)
{
    return a->algorithm == b->algorithm && a->rate.count == b->rate.count &&
           a->rate.period == b->rate.period && a->burst == b->burst && a->cells == b->cells &&
           a->max_in_flight == b->max_in_flight && keys_are_alike(&a->key, &b->key) &&
           a->on_excess == b->on_excess && a->max_wait == b->max_wait &&
           a->max_queue == b->max_queue && a->dry_run == b->dry_run && a->shared == b->shared &&
           networks_are_alike(&a->exempt, &b->exempt);
}

static void pair_pools_and_limits(struct pairs *pairs)
{
    const struct generation *old = offline_proxy_generation(pairs->proxies[OLD]);
    const struct generation *new = offline_proxy_generation(pairs->proxies[NEW]);
    pairs->places_alike = arena_allocate(&pairs->arena, new->pools.count + 1, sizeof(bool));
    pairs->counts_alike = arena_allocate(&pairs->arena, new->limits.count + 1, sizeof(bool));
    if (pairs->arena.failed)
        return;
    ARRAY_EACH (pool, new->pools) {
        const struct pool *before =
            table_get(&old->pools_by_name, slice_of(pool->config->section.name));
        pairs->places_alike[pool - new->pools.items] = before && places_alike(before, pool);
    }

    struct table old_limits = {0};
    ARRAY_EACH (limit, old->config->limits) {
        put(pairs, &old_limits, slice_of(limit->section.name), limit);
        pairs->has_rates |= limit->rate.period > 0;
    }
    ARRAY_EACH (limit, new->config->limits) {
        const struct limit_config *before = table_get(&old_limits, slice_of(limit->section.name));
        pairs->counts_alike[limit - new->config->limits.items] =
            before && counts_alike(before, limit);
        pairs->has_rates |= limit->rate.period > 0;
    }
    table_free(&old_limits);
}

/* Applications and their keys. */

static void pair_applications(struct pairs *pairs)
{
    for (enum side side = OLD; side < SIDES; side++) {
        ARRAY_EACH (application, offline_proxy_generation(pairs->proxies[side])->applications)
            put(pairs, &pairs->applications[side], slice_of(application->config->section.name),
                application);
    }
    ARRAY_EACH (new, pairs->configs[NEW]->applications) {
        const struct application *old =
            table_get(&pairs->applications[OLD], slice_of(new->section.name));
        bool differ = old && old->limits.count != new->limits.count;
        for (size_t i = 0; old && !differ && i < new->limits.count; i++) {
            const struct reference *limit = &new->limits.items[i];
            differ = !pairs->counts_alike[limit->index] ||
                     strcmp(limit->name, old->config->limits.items[i].name) != 0;
        }
        pairs->changes_application_limits |= differ;
    }
}

static void pair_auth_entries(struct pairs *pairs)
{
    const struct config *old = pairs->configs[OLD];
    const struct config *new = pairs->configs[NEW];
    bool *is_alike = pairs->signs_in_alike =
        arena_allocate(&pairs->arena, old->auth.count * new->auth.count, sizeof(bool));
    for (size_t i = 0; is_alike && i < old->auth.count; i++) {
        ARRAY_EACH (entry, new->auth)
            *is_alike++ = auth_entries_are_alike(&old->auth.items[i], entry);
    }
}

static bool allows_alike(const struct application_config *a, const struct application_config *b)
{
    if (!b || a->paths.count != b->paths.count)
        return false;
    for (size_t i = 0; i < a->paths.count; i++) {
        if (!slice_equal(a->paths.items[i].method, b->paths.items[i].method) ||
            !slice_equal(a->paths.items[i].pattern, b->paths.items[i].pattern))
            return false;
    }
    return true;
}

static void add_key(key_list *list, const struct stand_in_key *key)
{
    list->items[list->count++] = slice_of(key->text.string);
}

/* Keys that follow each other, and go from one owner to one owner, are treated alike. */
static void list_old_keys(struct pairs *pairs, const stand_in_keys *keys,
                          const struct table *new_owners)
{
    const struct application_config *last_owner = NULL;
    key_list *own = NULL;
    ARRAY_EACH (key, *keys) {
        const struct application_config *new_owner =
            table_get(new_owners, slice_of(key->text.string));
        if (key == keys->items || key[-1].owner != key->owner) {
            own = arena_allocate(&pairs->arena, 1, sizeof *own);
            if (!own || !ARENA_ARRAY(&pairs->arena, *own, key->owner->key_sha256.count))
                return;
            put(pairs, &pairs->keys, slice_of(key->owner->section.name), own);
        } else if (new_owner == last_owner) {
            continue;
        }
        last_owner = new_owner;
        add_key(own, key);
        if (!allows_alike(key->owner, new_owner))
            add_key(&pairs->trial_keys, key);
    }
}

static void pair_keys(struct pairs *pairs, const stand_in_keys keys[SIDES])
{
    struct table owners[SIDES] = {0};
    for (enum side side = OLD; side < SIDES; side++) {
        ARRAY_EACH (key, keys[side])
            put(pairs, &owners[side], slice_of(key->text.string), key->owner);
    }
    key_list *trials = &pairs->trial_keys;
    if (ARENA_ARRAY(&pairs->arena, *trials, keys[OLD].count + keys[NEW].count + 1)) {
        list_old_keys(pairs, &keys[OLD], &owners[NEW]);
        ARRAY_EACH (key, keys[NEW]) {
            if (!table_get(&owners[OLD], slice_of(key->text.string)))
                add_key(trials, key);
        }
        pairs->changed_keys = trials->count;
        ARRAY_EACH (key, keys[OLD]) {
            if (!allows_alike(key->owner, table_get(&owners[NEW], slice_of(key->text.string))))
                continue;
            bool opens_all = key->owner->paths.count == 0;
            if (opens_all)
                trials->count = pairs->changed_keys;
            if (trials->count < pairs->changed_keys + MAX_UNCHANGED_TRIAL_KEYS)
                add_key(trials, key);
            if (opens_all)
                break;
        }
    }
    table_free(&owners[OLD]);
    table_free(&owners[NEW]);
}

bool pairs_open(struct pairs *pairs, struct config *old, struct config *new)
{
    *pairs = (struct pairs){0};
    struct config *configs[SIDES] = {old, new};
    stand_in_keys keys[SIDES];
    for (enum side side = OLD; side < SIDES; side++) {
        pairs->configs[side] = configs[side];
        if (stand_ins_add(configs[side], &keys[side]))
            pairs->proxies[side] = offline_proxy_open(configs[side], (struct offline_options){0});
        else
            config_release(configs[side]);
    }
    if (!pairs->proxies[OLD] || !pairs->proxies[NEW])
        return false;
    pair_listeners(pairs);
    pair_pools_and_limits(pairs);
    if (pairs->arena.failed)
        return false;
    pair_applications(pairs);
    pair_auth_entries(pairs);
    pair_keys(pairs, keys);
    find_changed_routes(pairs);
    return !pairs->arena.failed;
}

void pairs_close(struct pairs *pairs)
{
    ARRAY_EACH (pair, pairs->listeners)
        table_free(&pair->old_routes);
    table_free(&pairs->listeners_by_name);
    table_free(&pairs->applications[OLD]);
    table_free(&pairs->applications[NEW]);
    table_free(&pairs->keys);
    arena_free(&pairs->arena);
    offline_proxy_close(pairs->proxies[OLD]);
    offline_proxy_close(pairs->proxies[NEW]);
}
