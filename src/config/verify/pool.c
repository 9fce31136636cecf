/* Checks one pool: its backends, their weights, and its hashing settings. */
#include "config/verify/verify.h"

/* The text by which duplicate backends are found. Two spellings of one literal address give the
 * same text. Names are compared as written, so that a DNS answer cannot make a file invalid. */
static const char *identity_of(struct arena *scratch, const struct address_config *address)
{
    if (address->host)
        return address->text;
    return arena_copy(scratch, slice_of(address_format(&address->address).string));
}

static void verify_distinct(struct reader *reader, struct pool_config *pool)
{
    struct arena scratch = {0};
    struct table names = {0};
    struct table addresses = {0};
    ARRAY_EACH (backend, pool->backends) {
        const char *identity =
            backend->address.text ? identity_of(&scratch, &backend->address) : NULL;
        if (!identity)
            continue;
        if (!backend->section.name)
            backend->section.name = backend->address.text;
        const struct backend_config *same_address =
            find_or_insert(reader, &addresses, identity, backend);
        const struct backend_config *same_name =
            find_or_insert(reader, &names, backend->section.name, backend);
        if (same_address)
            report_error(reader->problems, backend->address.node->position,
                         "duplicate address %s, also on %s; list it once, and raise its "
                         "weight to send it more",
                         backend->address.text,
                         line_seen_from(backend->address.node->position,
                                        same_address->address.node->position)
                             .string);
        else if (same_name)
            report_error(reader->problems, position_of(&backend->section, "name"),
                         "duplicate name '%s', also on %s; give each backend its own",
                         backend->section.name,
                         line_seen_from(backend->section.node->position,
                                        position_of(&same_name->section, "name"))
                             .string);
    }
    reader->arena->failed |= scratch.failed;
    table_free(&names);
    table_free(&addresses);
    arena_free(&scratch);
}

static const struct backend_config *first_uneven_weight(const struct pool_config *pool)
{
    const struct backend_config *first[2] = {0}; /* of the ordinary backends, and of the backups */
    ARRAY_EACH (backend, pool->backends) {
        if (backend->weight == 0)
            continue;
        const struct backend_config *other = first[backend->backup];
        if (!other)
            first[backend->backup] = backend;
        else if (other->weight != backend->weight)
            return backend->weight != 1 ? backend : other;
    }
    return NULL;
}

static void verify_weights(struct reader *reader, const struct pool_config *pool)
{
    const struct picker_kind *kind = pool->balance;
    const struct backend_config *uneven = first_uneven_weight(pool);
    if (uneven && kind->weighted_alternative)
        report_warning(reader->problems, position_of(&uneven->section, "weight"),
                       "%s cannot honour weights, and treats all backends alike; use "
                       "'balance: %s', which can",
                       kind->name, kind->weighted_alternative);

    size_t total = 0;
    ARRAY_EACH (backend, pool->backends)
        total += backend->weight;
    if (total == 0 && pool->backends.count > 0 && !reader->problems->has_error)
        report_warning(reader->problems, position_of(&pool->section, "backends"),
                       "every weight is 0, so this pool takes no traffic; raise one");
    if (kind->max_total_weight > 0 && total > kind->max_total_weight)
        report_error(reader->problems, position_of(&pool->section, "balance"),
                     "the weights add up to %zu, and a %s %s holds at most %u; lower them, or use "
                     "'balance: %s'",
                     total, kind->name, kind->uses_key ? "ring" : "rotation",
                     kind->max_total_weight, kind->uses_key ? "rendezvous" : "smooth_wrr");
}

static void verify_hashing(struct reader *reader, struct pool_config *pool)
{
    static const char *const for_hashing[] = {"hash_key", "on_down"};
    for (size_t i = 0; i < LENGTH_OF(for_hashing) && !pool->balance->uses_key; i++) {
        if (is_key_set(&pool->section, for_hashing[i]) && !reader->problems->has_error)
            report_warning(reader->problems, position_of(&pool->section, for_hashing[i]),
                           "%s has no effect, since %s does not hash; remove it, or use ketama, "
                           "jump or rendezvous",
                           for_hashing[i], pool->balance->name);
    }
    if (!pool->balance->uses_key || pool->on_down != ON_DOWN_FAIL)
        return;
    bool has_fallback = pool->fallback_pool.name != NULL;
    ARRAY_EACH (backend, pool->backends)
        has_fallback |= backend->backup;
    if (has_fallback)
        report_warning(reader->problems, position_of(&pool->section, "on_down"),
                       "with 'on_down: fail' a key goes only to its owner, never to a backup or "
                       "fallback_pool; remove those, or use 'on_down: next'");
}

void verify_pool(struct reader *reader, struct pool_config *pool)
{
    verify_distinct(reader, pool);
    if (!pool->balance)
        return; /* the pool is invalid, and has been reported */
    verify_balance(reader, pool);
    verify_weights(reader, pool);
    verify_hashing(reader, pool);
    verify_health(reader, pool);
    verify_pool_tls(reader, pool);
}
