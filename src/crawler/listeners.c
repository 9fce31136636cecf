#include "crawler/listeners.h"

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

/* Parses what address_format writes, and replaces a wildcard address with loopback. */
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

static bool parse_listener(struct slice line, struct arena *arena, struct warm_listener *listener)
{
    struct words words;
    if (!words_split(line, arena, &words) || words.count < 4)
        return false;
    listener->is_secure = strcmp(words.items[0], "https") == 0;
    listener->wants_proxy_header = strcmp(words.items[1], "proxy") == 0;
    listener->name = words.items[2];
    return read_address(words.items[3], &listener->address);
}

static enum exit_status parse_listeners(struct warm_listeners *listeners, struct slice reply)
{
    size_t lines = 1;
    for (size_t i = 0; i < reply.length; i++)
        lines += reply.data[i] == '\n';
    if (!ARENA_ARRAY(&listeners->arena, *listeners, lines))
        return fail("out of memory");
    for (reply = slice_trim(reply); reply.length > 0;) {
        struct slice line = slice_split(&reply, '\n');
        if (!parse_listener(line, &listeners->arena, &listeners->items[listeners->count++]))
            return fail("the daemon described a listener as '%.*s'; use the evenkeel that it runs",
                        SLICE_ARGS(line));
    }
    return EXIT_DONE;
}

static bool has_listener(const struct warm_listeners *listeners, const char *name)
{
    ARRAY_EACH (listener, *listeners) {
        if (strcmp(listener->name, name) == 0)
            return true;
    }
    return false;
}

/* `cache` is NULL if the list has every HTTP listener. */
static enum exit_status filter_listeners(struct warm_listeners *listeners,
                                         const struct invocation *invocation, const char *cache)
{
    ARRAY_EACH (given, invocation->flags) {
        if (strcmp(given->flag->name, "listener") != 0 || has_listener(listeners, given->value))
            continue;
        const char *example = listeners->items[0].name;
        return cache
                   ? fail("no listener '%s' uses the cache '%s'; name one that does, such as '%s'",
                          given->value, cache, example)
                   : fail("no listener '%s' speaks HTTP; name one that does, such as '%s'",
                          given->value, example);
    }
    size_t kept = 0;
    ARRAY_EACH (listener, *listeners) {
        if (flag_selects(invocation, "listener", listener->name))
            listeners->items[kept++] = *listener;
    }
    listeners->count = kept;
    return EXIT_DONE;
}

enum exit_status warm_listeners_find(struct warm_listeners *listeners,
                                     const struct invocation *invocation, const char *cache)
{
    bool takes_any = flag_value(invocation, "index") != NULL;
    struct text line = {0};
    struct text reply = {0};
    text_add_string(&line, takes_any ? "listeners" : "cache listeners");
    if (cache)
        words_add(&line, cache);
    text_add_string(&line, "\n");
    enum exit_status status =
        line.failed ? fail("out of memory") : remote_fetch(invocation, line.data, &reply);
    if (status == EXIT_DONE)
        status = parse_listeners(listeners, text_slice(&reply));
    if (status == EXIT_DONE && listeners->count == 0)
        status = fail("the daemon named no listener; use the evenkeel that it runs");
    text_free(&line);
    text_free(&reply);
    return status == EXIT_DONE ? filter_listeners(listeners, invocation, takes_any ? NULL : cache)
                               : status;
}

static int match_score(const struct warm_listener *listener, const struct url *url)
{
    struct ip own = ip_of(&listener->address);
    struct ip named;
    bool has_ip = ip_parse(unbracketed(url->host), &named) && memcmp(&own, &named, sizeof own) == 0;
    return 2 * (address_port(&listener->address) == url->port) + has_ip;
}

const struct warm_listener *warm_listeners_choose(const struct warm_listeners *listeners,
                                                  const struct url *url)
{
    const struct warm_listener *best = NULL;
    ARRAY_EACH (listener, *listeners) {
        if (listener->is_secure == url->is_secure &&
            (!best || match_score(listener, url) > match_score(best, url)))
            best = listener;
    }
    return best;
}

bool is_same_site(const struct warm_listeners *listeners, struct slice page, struct slice link)
{
    struct url from = url_parts(page);
    struct url to = url_parts(link);
    if (!slice_equal(from.host, to.host))
        return false;
    if (from.is_secure == to.is_secure)
        return from.port == to.port;
    const struct warm_listener *listener = warm_listeners_choose(listeners, &to);
    return listener && (to.port == url_default_port(to.is_secure) ||
                        to.port == address_port(&listener->address));
}
