#include "cli/replay/caveats.h"

#include <inttypes.h>

bool log_is_sampled(const struct replayed *replayed)
{
    struct fraction sample = replayed->pairs->configs[OLD]->access_log.sample;
    return replayed->logged->is_own && sample.part < sample.whole;
}

struct slice unknown_client(const struct replayed *replayed)
{
    return slice_of(replayed->listeners->uses_clients ? UNKNOWN_CLIENT : "");
}

static bool lists(const limit_list *limits, const char *name)
{
    ARRAY_EACH (limit, *limits) {
        if (strcmp(limit->config->section.name, name) == 0)
            return true;
    }
    return false;
}

static void note_limit(struct replayed *replayed, const struct limit_config *limit,
                       struct slice route_depends_on, struct findings *findings)
{
    const struct log_position *position = &replayed->logged->position;
    const char *name = limit->section.name;
    replayed->listeners->limited.has_changed = true;
    if (limit->max_in_flight > 0)
        findings_note(findings, NOTE_UNKNOWN, NULL,
                      "limit %s has a max_in_flight, which is not replayed", name);
    if (limit->rate.period == 0)
        return;
    struct slice unknown = unknown_in_key(replayed, &limit->key);
    if (route_depends_on.length > 0)
        findings_note(findings, NOTE_UNKNOWN, position,
                      "limit %s may apply, but was not counted; that depends on %.*s", name,
                      SLICE_ARGS(route_depends_on));
    else if (unknown.length > 0)
        findings_note(findings, NOTE_UNKNOWN, position,
                      "limit %s counts by %.*s, which the log lacks, so it may refuse more or "
                      "fewer",
                      name, SLICE_ARGS(unknown));
    if (limit->shared)
        findings_note(findings, NOTE_UNKNOWN, NULL,
                      "limit %s is shared, so it also counts what other daemons have logged", name);
    replayed->listeners->limited.has_whole_seconds |= replayed->logged->has_whole_second;
}

static void note_changed_limits(struct replayed *replayed, const limit_list *const limits[SIDES],
                                struct slice route_depends_on, struct findings *findings)
{
    const struct pairs *pairs = replayed->pairs;
    ARRAY_EACH (limit, *limits[NEW]) {
        if (!pairs->counts_alike[limit->config - pairs->configs[NEW]->limits.items] ||
            !lists(limits[OLD], limit->config->section.name))
            note_limit(replayed, limit->config, route_depends_on, findings);
    }
    ARRAY_EACH (limit, *limits[OLD]) {
        if (!lists(limits[NEW], limit->config->section.name))
            note_limit(replayed, limit->config, route_depends_on, findings);
    }
}

/* The limits of the logged application, in one file. */
static const limit_list *application_limits(const struct replayed *replayed, enum side side)
{
    static const limit_list none;
    const struct application *found =
        table_get(&replayed->pairs->applications[side], replayed->logged->application);
    return found ? &found->limits : &none;
}

void caveats_of_limits(struct replayed *replayed,
                       const struct offline_outcome *const outcomes[SIDES],
                       struct slice route_depends_on, struct findings *findings)
{
    const limit_list *limits[SIDES] = {&outcomes[OLD]->route->limits,
                                       &outcomes[NEW]->route->limits};
    note_changed_limits(replayed, limits, route_depends_on, findings);
    if (!outcomes[NEW]->route->needs_key)
        return;
    for (enum side side = OLD; side < SIDES; side++)
        limits[side] = application_limits(replayed, side);
    note_changed_limits(replayed, limits, route_depends_on, findings);
    if (replayed->logged->application.length == 0 && replayed->pairs->changes_application_limits &&
        !slice_is(replayed->logged->reason, "no_key"))
        findings_note(findings, NOTE_UNKNOWN, &replayed->logged->position,
                      "the limits of an application change, and the log names no application");
}

void caveat_of_mismatch(const struct logged *logged, struct findings *findings)
{
    findings_note(findings, NOTE_UNKNOWN, &logged->position, "%s",
                  logged->is_own ? "the old file gives another route or refusal than was logged, "
                                   "so another file may have been in force"
                                 : "the old file refuses what the log shows as served");
}

void caveats_of_line(struct replayed *replayed, struct findings *findings)
{
    const struct logged *logged = replayed->logged;
    struct listener_pair *pair = replayed->listeners;
    pair->has_own_lines |= logged->is_own;
    pair->has_virtual_hosts |= logged->has_virtual_host;
    if (!logged->has_client && pair->uses_clients)
        findings_note(findings, NOTE_UNKNOWN, &logged->position,
                      "the client's address is missing, and the listener has rules for addresses");
    if (!logged->is_own && logged->forwarded_for.length == 0 &&
        networks_contain(&pair->sides[NEW]->trusted_proxies, &logged->client))
        findings_note(findings, NOTE_ASSUMED, &logged->position,
                      "a trusted proxy is itself the client, since no X-Forwarded-For is logged");
}

static bool binds(const struct listener_config *listener, const struct address *address)
{
    ARRAY_EACH (bind, listener->bind) {
        if (address_overlaps(&bind->address, address))
            return true;
    }
    return false;
}

static bool asks_for_other_certificates(const struct listener_tls *old,
                                        const struct listener_tls *new)
{
    if (!old->client_ca.path || !new->client_ca.path)
        return new->client_ca.path;
    bool are_read = old->client_ca.content.data && new->client_ca.content.data;
    return old->client_auth != new->client_auth ||
           (are_read ? !slice_equal(old->client_ca.content, new->client_ca.content)
                     : strcmp(old->client_ca.path, new->client_ca.path) != 0);
}

static void note_connections(const struct listener_pair *pair, struct findings *findings)
{
    const struct listener_config *old = pair->sides[OLD];
    const struct listener_config *new = pair->sides[NEW];
    const char *name = old->section.name;
    ARRAY_EACH (bind, old->bind) {
        if (!binds(new, &bind->address))
            findings_note(findings, NOTE_ASSUMED, NULL,
                          "the clients of %s find listener %s at its new address", bind->text,
                          new->section.name);
    }
    if (old->tls.section.is_present != new->tls.section.is_present)
        findings_note(findings, NOTE_ASSUMED, NULL, "the clients of listener %s %s using TLS", name,
                      new->tls.section.is_present ? "start" : "stop");
    if (old->accept_proxy_protocol != new->accept_proxy_protocol)
        findings_note(findings, NOTE_ASSUMED, NULL,
                      "the clients of listener %s %s sending a PROXY header", name,
                      new->accept_proxy_protocol ? "start" : "stop");
    if (asks_for_other_certificates(&old->tls, &new->tls))
        findings_note(findings, NOTE_UNKNOWN, NULL,
                      "listener %s asks for other client certificates, which a log lacks", name);
    if (pair->has_own_lines && !networks_are_alike(&old->trusted_proxies, &new->trusted_proxies))
        findings_note(findings, NOTE_UNKNOWN, NULL,
                      "listener %s trusts other proxies, and the log has only the client's address "
                      "that the old file found",
                      name);
    if (new->max_connections != old->max_connections ||
        new->max_connections_per_client != old->max_connections_per_client)
        findings_note(findings, NOTE_UNKNOWN, NULL,
                      "listener %s has another cap on connections, which is not replayed", name);
}

static void note_limits(const struct listener_pair *pair, struct findings *findings)
{
    if (pair->limited.has_whole_seconds)
        findings_note(findings, NOTE_ASSUMED, NULL,
                      "the requests of each second came evenly, since the log has no finer times");
    if (pair->limited.has_changed && pair->limited.in_log != pair->limited.in_replay)
        findings_note(findings, NOTE_UNKNOWN, NULL,
                      "limits refused %" PRIu64 " on listener %s by the log, and %" PRIu64
                      " in the replay of the old file, so counts for limits may be off as much",
                      pair->limited.in_log, pair->sides[OLD]->section.name,
                      pair->limited.in_replay);
}

void caveats_of_listeners(const struct pairs *pairs, struct findings *findings)
{
    struct fraction sample = pairs->configs[OLD]->access_log.sample;
    ARRAY_EACH (pair, pairs->listeners) {
        if (pair->replayed == 0 || !pair->sides[NEW])
            continue;
        note_connections(pair, findings);
        note_limits(pair, findings);
        if (pair->has_own_lines && sample.part < sample.whole)
            findings_note(findings, NOTE_UNKNOWN, NULL,
                          "the old file logs %u in %u requests, so real counts are higher%s",
                          sample.part, sample.whole,
                          pair->limited.has_changed ? ", and limits refuse a larger share" : "");
        if (pairs->differ && pair->uses_hosts && pair->has_virtual_hosts)
            findings_note(findings, NOTE_ASSUMED, NULL,
                          "each Host was the logged name of the virtual host, and not an alias");
        if (pairs->differ && pair->uses_server_names && pair->sides[OLD]->mode == MODE_HTTP)
            findings_note(findings, NOTE_ASSUMED, NULL, "each TLS server name was the Host");
    }
    for (enum side side = OLD; side < SIDES; side++) {
        for (struct slice rest = slice_of(offline_proxy_warning(pairs->proxies[side]));
             rest.length > 0;) {
            struct slice line = slice_split(&rest, '\n');
            findings_note(findings, NOTE_UNKNOWN, NULL, "%.*s", SLICE_ARGS(line));
        }
    }
}
