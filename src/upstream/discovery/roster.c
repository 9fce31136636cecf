#include "upstream/discovery/roster.h"

#include <stdio.h>

#define LONGEST_NAME 1100

struct muster {
    const struct pool_config *declared;
    const struct discovery *discovery;
    const struct overrides *overrides;
    struct arena *arena;
    struct text backends; /* of struct backend_config */
    struct table names;
};

static struct slice stem_of(const char *name, const struct address *address)
{
    const char *at = strrchr(name, '@');
    if (!at || address_is_unix(address))
        return slice_of(name);
    struct ip ip = ip_of(address);
    return strcmp(at + 1, ip_format(&ip).string) == 0 ? slice_between(name, at) : slice_of(name);
}

bool roster_is_called(const char *name, const char *current, const struct address *address)
{
    return slice_equal(stem_of(name, address), stem_of(current, address));
}

bool roster_may_call(const struct backend_config *entry, const char *name)
{
    struct slice stem = slice_of(entry->section.name);
    return address_config_is_service(&entry->address) || slice_is(stem, name) ||
           (entry->address.host && strncmp(name, stem.data, stem.length) == 0 &&
            name[stem.length] == '@');
}

void roster_overrides(const struct overrides *overrides, const char *pool,
                      const struct backend_config *backend,
                      const struct override *found[ROSTER_OVERRIDES])
{
    found[0] = found[1] = found[2] = overrides_find(overrides, pool, backend->declared_name);
    if (!backend->address.host || list_is_empty(&overrides->all))
        return;
    char name[LONGEST_NAME];
    struct slice stem = stem_of(backend->section.name, &backend->address.address);
    struct ip ip = ip_of(&backend->address.address);
    snprintf(name, sizeof name, "%.*s", SLICE_ARGS(stem));
    found[1] = overrides_find(overrides, pool, name);
    snprintf(name, sizeof name, "%.*s@%s", SLICE_ARGS(stem), ip_format(&ip).string);
    found[2] = overrides_find(overrides, pool, name);
}

static void enlist(struct muster *muster, struct backend_config backend)
{
    const struct override *found[ROSTER_OVERRIDES];
    roster_overrides(muster->overrides, muster->declared->section.name, &backend, found);
    for (size_t i = 0; i < ROSTER_OVERRIDES; i++) {
        const struct override *override = found[i];
        backend.duty = MAX(backend.duty, override->duty);
        backend.has_weight_override |= override->weight != WEIGHT_AS_IN_FILE;
        backend.weight =
            override->weight != WEIGHT_AS_IN_FILE ? (unsigned) override->weight : backend.weight;
    }
    if (table_get(&muster->names, slice_of(backend.section.name)))
        return;
    muster->arena->failed |= !table_put(&muster->names, slice_of(backend.section.name), muster);
    text_add(&muster->backends, (struct slice){(const char *)&backend, sizeof backend});
}

/* It keeps its place in the list, and shows as down. */
static void enlist_unresolved(struct muster *muster, struct backend_config backend,
                              const struct dns_name *name)
{
    const char *why = name && name->records.count > 0
                          ? "it has several addresses, and this picker depends on their order"
                          : discovery_error(name);
    backend.unresolved =
        ARENA_JOIN(muster->arena, SLICE("cannot resolve its name: "), slice_of(why)).data;
    enlist(muster, backend);
}

static void enlist_addresses(struct muster *muster, struct backend_config backend)
{
    const struct dns_name *name = discovery_find(muster->discovery, backend.address.host);
    if (!name || name->records.count == 0 ||
        (pool_needs_one_address(muster->declared) && !records_are_one_machine(&name->records))) {
        enlist_unresolved(muster, backend, name);
        return;
    }
    struct slice stem = slice_of(backend.section.name);
    size_t count = pool_needs_one_address(muster->declared) ? 1 : name->records.count;
    for (const struct dns_record *record = name->records.items;
         record < name->records.items + count; record++) {
        backend.address.address = address_of(&record->ip, backend.address.port);
        const char *with_address =
            ARENA_JOIN(muster->arena, stem, SLICE("@"), slice_of(ip_format(&record->ip).string))
                .data;
        bool was_alone = memcmp(&record->ip, &name->lone_address, sizeof record->ip) == 0;
        backend.section.name = count > 1 ? with_address : stem.data;
        backend.alias = count == 1 ? with_address : was_alone ? stem.data : NULL;
        enlist(muster, backend);
    }
}

/* Only the lowest priority serves, and the others are backups. */
static void enlist_services(struct muster *muster, const struct backend_config *declared)
{
    const struct dns_name *name = discovery_find(muster->discovery, declared->address.host);
    if (!name || name->records.count == 0) {
        enlist_unresolved(muster, *declared, name);
        return;
    }
    unsigned heaviest = MAX_WEIGHT;
    ARRAY_EACH (record, name->records)
        heaviest = MAX(heaviest, record->weight);
    ARRAY_EACH (record, name->records) {
        char text[LONGEST_NAME];
        snprintf(text, sizeof text, "%.*s:%u", (int)strlen(record->target) - 1, record->target,
                 record->port);
        struct backend_config backend = *declared;
        backend.section.name = backend.address.text =
            ARENA_JOIN(muster->arena, slice_of(text)).data;
        backend.address.host = ARENA_JOIN(muster->arena, slice_of(record->target)).data;
        backend.address.port = record->port;
        backend.weight = declared->weight > 0 ? MAX(1, record->weight * MAX_WEIGHT / heaviest) : 0;
        backend.backup |= record->priority > name->records.items[0].priority;
        enlist_addresses(muster, backend);
    }
}

/* The file was checked for this, but answers and overrides were not. */
static void fit_weights(struct pool_config *pool)
{
    uint64_t most = pool->balance->most_total_weight;
    uint64_t total = 0;
    ARRAY_EACH (backend, pool->backends)
        total += backend->weight;
    ARRAY_EACH (backend, pool->backends) {
        if (most > 0 && total > most && backend->weight > 0)
            backend->weight = MAX(1, backend->weight * most / total);
    }
}

const struct pool_config *roster_of(const struct pool_config *declared,
                                    const struct discovery *discovery, bool assumes_names_resolve,
                                    const struct overrides *overrides, struct arena *arena)
{
    struct muster muster = {declared, discovery, overrides, .arena = arena};
    ARRAY_EACH (each, declared->backends) {
        struct backend_config backend = *each;
        backend.declared_name = backend.section.name;
        const struct dns_name *name =
            backend.address.host ? discovery_find(discovery, backend.address.host) : NULL;
        if (!backend.address.host || (assumes_names_resolve && (!name || name->records.count == 0)))
            enlist(&muster, backend);
        else if (address_config_is_service(&backend.address))
            enlist_services(&muster, &backend);
        else
            enlist_addresses(&muster, backend);
    }
    struct pool_config *pool = arena_take(arena, sizeof *pool);
    struct backend_config *backends = arena_take(arena, muster.backends.length);
    bool ok = !arena->failed && !muster.backends.failed;
    if (ok) {
        *pool = *declared;
        pool->backends.items =
            memcpy(backends, text_string(&muster.backends), muster.backends.length);
        pool->backends.count = muster.backends.length / sizeof *backends;
        fit_weights(pool);
    }
    text_free(&muster.backends);
    table_free(&muster.names);
    return ok ? pool : NULL;
}
