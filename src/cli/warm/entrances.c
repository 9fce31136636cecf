#include "cli/warm/entrances.h"

#include "base/words.h"
#include "cli/remote.h"

static struct slice unbracketed(struct slice host)
{
    bool is_bracketed = host.length >= 2 && host.data[0] == '[';
    return is_bracketed ? (struct slice){host.data + 1, host.length - 2} : host;
}

static struct slice reachable(struct slice host)
{
    if (host.length == 0 || slice_is(host, "0.0.0.0"))
        return slice_of("127.0.0.1");
    return slice_is(host, "::") ? slice_of("::1") : host;
}

/* The reverse of address_format. */
static bool read_address(const char *text, struct address *address)
{
    if (slice_starts_with(slice_of(text), "unix:"))
        return address_from_path(address, text + strlen("unix:"));
    const char *colon = strrchr(text, ':');
    uint64_t port, scope;
    if (!colon || !slice_to_number(slice_of(colon + 1), &port))
        return false;
    struct slice rest = unbracketed(slice_between(text, colon));
    struct ip ip;
    if (!ip_parse(reachable(slice_split(&rest, '%')), &ip))
        return false;
    *address = address_of(&ip, port);
    if (!ip_is_v4(&ip) && slice_to_number(rest, &scope))
        address->v6.sin6_scope_id = scope;
    return true;
}

static bool read_entrance(struct slice line, struct arena *arena, struct warm_entrance *entrance)
{
    struct words words;
    if (!words_split(line, arena, &words) || words.count < 4)
        return false;
    entrance->is_secure = strcmp(words.items[0], "https") == 0;
    entrance->wants_proxy_header = strcmp(words.items[1], "proxy") == 0;
    entrance->listener = words.items[2];
    return read_address(words.items[3], &entrance->address);
}

static enum exit_status read_entrances(struct entrances *entrances, struct slice reply)
{
    size_t lines = 1;
    for (size_t i = 0; i < reply.length; i++)
        lines += reply.data[i] == '\n';
    if (!ARENA_ARRAY(&entrances->arena, *entrances, lines))
        return fail("out of memory");
    for (reply = slice_trim(reply); reply.length > 0;) {
        struct slice line = slice_split(&reply, '\n');
        if (!read_entrance(line, &entrances->arena, &entrances->items[entrances->count++]))
            return fail("the daemon described a listener as '%.*s'; use the evenkeel that it runs",
                        SLICE_ARGS(line));
    }
    return EXIT_DONE;
}

static bool is_allowed(const struct invocation *invocation, const struct warm_entrance *entrance)
{
    ARRAY_EACH (given, invocation->flags) {
        if (strcmp(given->flag->name, "listener") == 0 &&
            strcmp(given->value, entrance->listener) == 0)
            return true;
    }
    return !flag_value(invocation, "listener");
}

static bool has_listener(const struct entrances *entrances, const char *name)
{
    ARRAY_EACH (entrance, *entrances) {
        if (strcmp(entrance->listener, name) == 0)
            return true;
    }
    return false;
}

static enum exit_status narrow(struct entrances *entrances, const struct invocation *invocation,
                               const char *cache)
{
    if (entrances->count == 0)
        return fail("no route uses the cache '%s'; give one 'cache: %s' and reload", cache, cache);
    ARRAY_EACH (given, invocation->flags) {
        if (strcmp(given->flag->name, "listener") == 0 && !has_listener(entrances, given->value))
            return fail("no listener '%s' uses the cache '%s'; name one that does, such as '%s'",
                        given->value, cache, entrances->items[0].listener);
    }
    size_t kept = 0;
    ARRAY_EACH (entrance, *entrances) {
        if (is_allowed(invocation, entrance))
            entrances->items[kept++] = *entrance;
    }
    entrances->count = kept;
    return EXIT_DONE;
}

enum exit_status entrances_find(struct entrances *entrances, const struct invocation *invocation,
                                const char *cache)
{
    struct text line = {0};
    struct text reply = {0};
    text_add_string(&line, "cache listeners");
    words_add(&line, cache);
    text_add_string(&line, "\n");
    enum exit_status status =
        line.failed ? fail("out of memory") : remote_fetch(invocation, line.data, &reply);
    if (status == EXIT_DONE)
        status = read_entrances(entrances, text_slice(&reply));
    text_free(&line);
    text_free(&reply);
    return status == EXIT_DONE ? narrow(entrances, invocation, cache) : status;
}

static int likeness(const struct warm_entrance *entrance, const struct url *url)
{
    struct ip own = ip_of(&entrance->address);
    struct ip named;
    bool has_ip = ip_parse(unbracketed(url->host), &named) && memcmp(&own, &named, sizeof own) == 0;
    return 2 * (address_port(&entrance->address) == url->port) + has_ip;
}

const struct warm_entrance *entrances_choose(const struct entrances *entrances,
                                             const struct url *url)
{
    const struct warm_entrance *best = NULL;
    ARRAY_EACH (entrance, *entrances) {
        if (entrance->is_secure == url->is_secure &&
            (!best || likeness(entrance, url) > likeness(best, url)))
            best = entrance;
    }
    return best;
}

bool entrances_share_site(const struct entrances *entrances, struct slice page, struct slice link)
{
    struct url from = url_parts(page);
    struct url to = url_parts(link);
    if (!slice_equal(from.host, to.host))
        return false;
    if (from.is_secure == to.is_secure)
        return from.port == to.port;
    const struct warm_entrance *entrance = entrances_choose(entrances, &to);
    return entrance && (to.port == url_default_port(to.is_secure) ||
                        to.port == address_port(&entrance->address));
}
