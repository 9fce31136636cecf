#include "cli/explain/destination.h"

#define MAX_BACKENDS_SHOWN 8

static const char *shares_of(struct report *report, const split_list *split)
{
    double total = 0;
    ARRAY_EACH (entry, *split)
        total += entry->weight;
    const char *shares = "";
    ARRAY_EACH (entry, *split)
        shares = report_format(report, "%s%s%s %.3g%%", shares, entry > split->items ? ", " : "",
                               entry->pool.name, 100 * entry->weight / total);
    return shares;
}

static void explain_pool(struct report *report, const struct offline_outcome *outcome)
{
    const struct route_config *route = outcome->route->config;
    const struct pool_config *pool = outcome->pool->config;
    const char *name = pool->section.name;
    const char *shares = shares_of(report, &route->split);
    bool has_key = route->split_key.kind != KEY_NONE;
    const char *key = has_key ? report_key_name(report, &route->split_key) : "";
    report_begin_step(report, "pool");
    if (route->split.count == 0)
        report_say(report, "%s", name);
    else if (outcome->pool_chosen_by == CHOSEN_AS_ONLY)
        report_say(report, "%s, the only pool with weight in the split", name);
    else if (outcome->pool_chosen_by == CHOSEN_BY_COOKIE)
        report_say(report, "%s, by the sticky cookie, of the split %s", name, shares);
    else if (outcome->pool_chosen_by == CHOSEN_BY_KEY)
        report_say(report, "%s, by %s, of the split %s", name, key, shares);
    else if (has_key)
        report_say(report, "one of %s; at random, since %s is missing or never the same", shares,
                   key);
    else
        report_say(report, "one of %s; in turn", shares);

    if (outcome->pool_chosen_by == CHOSEN_BY_CHANCE || !outcome->is_forwarded)
        return;
    if (pool->fallback_pool.name)
        report_say(report, "%s takes over if every backend is down", pool->fallback_pool.name);
    if (pool->tls.section.is_present && pool->tls.enabled)
        report_say(report, "is reached over TLS");
    if (pool->protocol == PROTOCOL_HTTP2 && report->request.listener->mode == MODE_HTTP)
        report_say(report, "gets the head below in HTTP/2, unless the request is an upgrade");
    if (pool->send_proxy_protocol != PROXY_OFF)
        report_say(report, "is sent a PROXY header first");
}

static void explain_candidates(struct report *report, const struct pool *pool)
{
    const struct pool_config *config = pool->config;
    const char *names = "";
    size_t count = 0;
    ARRAY_EACH (backend, pool->backends) {
        if (backend_is_in_turn(pool, backend) && count++ < MAX_BACKENDS_SHOWN)
            names = report_format(report, "%s%s%s", names, count > 1 ? ", " : "",
                                  backend->config->section.name);
    }
    if (count > MAX_BACKENDS_SHOWN)
        names = report_format(report, "%s and %zu more", names, count - MAX_BACKENDS_SHOWN);

    if (config->subset > 0)
        report_say(report, "one of %s; by %s, within each daemon's own subset of %u", names,
                   config->balance->name, config->subset);
    else if (config->balance->uses_key)
        report_say(report, "one of %s; at random, since %s is missing or never the same", names,
                   report_key_name(report, &config->hash_key));
    else
        report_say(report, "one of %s; by %s", names, config->balance->name);
    if (config->sticky.cookie && report->request.listener->mode == MODE_HTTP)
        report_say(report, "the request has no sticky cookie %s that names one",
                   config->sticky.cookie);
}

static void explain_each_pool(struct report *report, const struct config *config,
                              const split_list *split)
{
    ARRAY_EACH (entry, *split) {
        const struct pool_config *pool = &config->pools.items[entry->pool.index];
        bool uses_key = pool->balance->uses_key;
        if (entry->weight > 0)
            report_say(report, "in %s, by %s%s%s", entry->pool.name, pool->balance->name,
                       uses_key ? " of " : "",
                       uses_key ? report_key_name(report, &pool->hash_key) : "");
    }
}

static void explain_backend(struct report *report, const struct offline_outcome *outcome)
{
    const struct pool_config *pool = outcome->pool->config;
    const struct backend_config *backend = outcome->backend->config;
    const char *name = backend->section.name;
    if (strcmp(name, backend->address.text) != 0)
        name = report_format(report, "%s (%s)", name, backend->address.text);
    if (outcome->backend_chosen_by == CHOSEN_BY_COOKIE)
        report_say(report, "%s, by the sticky cookie %s", name, pool->sticky.cookie);
    else if (outcome->backend_chosen_by == CHOSEN_BY_KEY)
        report_say(report, "%s, by %s of %s '%.*s'%s", name, pool->balance->name,
                   report_key_name(report, &pool->hash_key), SLICE_ARGS(outcome->key),
                   pool->bounded_load > 0 ? ", unless it is over its bounded_load" : "");
    else if (outcome->backend_chosen_by == CHOSEN_AS_FIRST)
        report_say(report, "%s, the first, unless it is full", name);
    else
        report_say(report, "%s, the only one%s", name,
                   outcome->pool->backends.count > 1 ? " that is neither a backup nor of weight 0"
                                                     : "");
}

void explain_destination(struct report *report, const struct config *config,
                         const struct offline_outcome *outcome)
{
    if (!outcome->pool)
        return;
    explain_pool(report, outcome);
    report_begin_step(report, "backend");
    if (outcome->backend)
        explain_backend(report, outcome);
    else if (outcome->pool_chosen_by != CHOSEN_BY_CHANCE)
        explain_candidates(report, outcome->pool);
    else
        explain_each_pool(report, config, &outcome->route->config->split);
    if (!outcome->backend && !outcome->is_forwarded)
        report_say(report, "the Location below names one of them");
    report_unknown_fact(report,
                        "which backends are down, full or drained; all count as up and idle");
}
