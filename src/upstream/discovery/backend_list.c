#include "upstream/discovery/backend_list.h"

#include <stdio.h>

#define MAX_NAME_LENGTH 1100

struct list_builder {
    const struct pool_config *declared;
    const struct discovery *discovery;
    const struct overrides *overrides;
    struct arena *arena;
    struct text backends; /* of struct backend_config */
    struct table names;
};

static struct slice base_name_of(const char *name, const struct address *address)
{
    const char *at = strrchr(name, '@');
    if (!at || address_is_unix(address))
        return slice_of(name);
    struct ip ip = ip_of(address);
    return strcmp(at + 1, ip_format(&ip).string) == 0 ? slice_between(name, at) : slice_of(name);
}

bool backend_name_matches(const char *name, const char *current, const struct address *address)
{
    return slice_equal(base_name_of(name, address), base_name_of(current, address));
}

bool backend_name_is_possible(const struct backend_config *entry, const char *name)
{
    struct slice base_name = slice_of(entry->section.name);
    return address_config_is_service(&entry->address) || slice_is(base_name, name) ||
           (entry->address.host && strncmp(name, base_name.data, base_name.length) == 0 &&
            name[base_name.length] == '@');
}

void backend_find_overrides(const struct overrides *overrides, const char *pool,
                            const struct backend_config *backend,
                            const struct override *found[OVERRIDES_PER_BACKEND])
{
    found[0] = found[1] = found[2] = overrides_find(overrides, pool, backend->declared_name);
    if (!backend->address.host || list_is_empty(&overrides->all))
        return;
    char name[MAX_NAME_LENGTH];
    struct slice base_name = base_name_of(backend->section.name, &backend->address.address);
    struct ip ip = ip_of(&backend->address.address);
    snprintf(name, sizeof name, "%.*s", SLICE_ARGS(base_name));
    found[1] = overrides_find(overrides, pool, name);
    snprintf(name, sizeof name, "%.*s@%s", SLICE_ARGS(base_name), ip_format(&ip).string);
    found[2] = overrides_find(overrides, pool, name);
}

static void add_backend(struct list_builder *builder, struct backend_config backend)
{
    const struct override *found[OVERRIDES_PER_BACKEND];
    backend_find_overrides(builder->overrides, builder->declared->section.name, &backend, found);
    for (size_t i = 0; i < OVERRIDES_PER_BACKEND; i++) {
        const struct override *override = found[i];
        backend.admin_state = MAX(backend.admin_state, override->admin_state);
        backend.has_weight_override |= override->weight != WEIGHT_AS_IN_FILE;
        backend.weight =
            override->weight != WEIGHT_AS_IN_FILE ? (unsigned) override->weight : backend.weight;
    }
    if (table_get(&builder->names, slice_of(backend.section.name)))
        return;
    builder->arena->failed |= !table_put(&builder->names, slice_of(backend.section.name), builder);
    text_add(&builder->backends, (struct slice){(const char *)&backend, sizeof backend});
}

/* A backend whose name does not resolve keeps its place in the list, and shows as down. */
static void add_unresolved(struct list_builder *builder, struct backend_config backend,
                           const struct dns_name *name)
{
    const char *reason = name && name->records.count > 0
                             ? "it has several addresses, and this picker depends on their order"
                             : discovery_error(name);
    backend.unresolved =
        ARENA_JOIN(builder->arena, SLICE("cannot resolve its name: "), slice_of(reason)).data;
    add_backend(builder, backend);
}

static void add_addresses(struct list_builder *builder, struct backend_config backend)
{
    const struct dns_name *name = discovery_find(builder->discovery, backend.address.host);
    if (!name || name->records.count == 0 ||
        (pool_needs_one_address(builder->declared) && !records_are_one_machine(&name->records))) {
        add_unresolved(builder, backend, name);
        return;
    }
    struct slice base_name = slice_of(backend.section.name);
    size_t count = pool_needs_one_address(builder->declared) ? 1 : name->records.count;
    for (const struct dns_record *record = name->records.items;
         record < name->records.items + count; record++) {
        backend.address.address = address_of(&record->ip, backend.address.port);
        const char *with_address = ARENA_JOIN(builder->arena, base_name, SLICE("@"),
                                              slice_of(ip_format(&record->ip).string))
                                       .data;
        bool was_alone = memcmp(&record->ip, &name->last_single_address, sizeof record->ip) == 0;
        backend.section.name = count > 1 ? with_address : base_name.data;
        backend.alias = count == 1 ? with_address : was_alone ? base_name.data : NULL;
        add_backend(builder, backend);
    }
}

/* SRV targets with the lowest priority number serve, and the others are backups. */
static void add_services(struct list_builder *builder, const struct backend_config *declared)
{
    const struct dns_name *name = discovery_find(builder->discovery, declared->address.host);
    if (!name || name->records.count == 0) {
        add_unresolved(builder, *declared, name);
        return;
    }
    unsigned max_weight = MAX_WEIGHT;
    ARRAY_EACH (record, name->records)
        max_weight = MAX(max_weight, record->weight);
    ARRAY_EACH (record, name->records) {
        char text[MAX_NAME_LENGTH];
        snprintf(text, sizeof text, "%.*s:%u", (int)strlen(record->target) - 1, record->target,
                 record->port);
        struct backend_config backend = *declared;
        backend.section.name = backend.address.text =
            ARENA_JOIN(builder->arena, slice_of(text)).data;
        backend.address.host = ARENA_JOIN(builder->arena, slice_of(record->target)).data;
        backend.address.port = record->port;
        backend.weight =
            declared->weight > 0 ? MAX(1, record->weight * MAX_WEIGHT / max_weight) : 0;
        backend.backup |= record->priority > name->records.items[0].priority;
        add_addresses(builder, backend);
    }
}

/* Scales the weights down to the picker's limit. The configuration was checked against that limit,
 * but DNS answers and overrides were not. */
static void fit_weights(struct pool_config *pool)
{
    uint64_t max = pool->balance->max_total_weight;
    uint64_t total = 0;
    ARRAY_EACH (backend, pool->backends)
        total += backend->weight;
    ARRAY_EACH (backend, pool->backends) {
        if (max > 0 && total > max && backend->weight > 0)
            backend->weight = MAX(1, backend->weight * max / total);
    }
}

/* A sentinel has one vote however many addresses its name has, so only the first is used. */
static bool resolve_sentinels(struct health_config *health, const struct discovery *discovery,
                              struct arena *arena)
{
    if (health->sentinels.count == 0)
        return true;
    size_t size = health->sentinels.count * sizeof *health->sentinels.items;
    struct address_config *copy = arena_take(arena, size);
    if (!copy)
        return false;
    health->sentinels.items = memcpy(copy, health->sentinels.items, size);
    ARRAY_EACH (sentinel, health->sentinels) {
        const struct dns_name *name =
            sentinel->host ? discovery_find(discovery, sentinel->host) : NULL;
        if (name && name->records.count > 0)
            sentinel->address = address_of(&name->records.items[0].ip, sentinel->port);
    }
    return true;
}

const struct pool_config *backend_list_build(const struct pool_config *declared,
                                             const struct discovery *discovery,
                                             bool assumes_names_resolve,
                                             const struct overrides *overrides, struct arena *arena)
{
    struct list_builder builder = {declared, discovery, overrides, .arena = arena};
    ARRAY_EACH (each, declared->backends) {
        struct backend_config backend = *each;
        backend.declared_name = backend.section.name;
        const struct dns_name *name =
            backend.address.host ? discovery_find(discovery, backend.address.host) : NULL;
        if (!backend.address.host || (assumes_names_resolve && (!name || name->records.count == 0)))
            add_backend(&builder, backend);
        else if (address_config_is_service(&backend.address))
            add_services(&builder, &backend);
        else
            add_addresses(&builder, backend);
    }
    struct pool_config *pool = arena_take(arena, sizeof *pool);
    struct backend_config *backends = arena_take(arena, builder.backends.length);
    bool ok = !arena->failed && !builder.backends.failed;
    if (ok) {
        *pool = *declared;
        pool->backends.items =
            memcpy(backends, text_string(&builder.backends), builder.backends.length);
        pool->backends.count = builder.backends.length / sizeof *backends;
        fit_weights(pool);
        ok = resolve_sentinels(&pool->health, discovery, arena);
    }
    text_free(&builder.backends);
    table_free(&builder.names);
    return ok ? pool : NULL;
}
