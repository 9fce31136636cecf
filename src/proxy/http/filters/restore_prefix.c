#include "proxy/http/filters/restore_prefix.h"

#include "base/scan.h"
#include "http/escape.h"
#include "http/set_cookie.h"
#include "http/url.h"
#include "route/path.h"
#include "upstream/target.h"

struct restorer {
    struct exchange *exchange;
    struct arena *arena;
    const struct upstream_target *target;
    struct slice outer; /* the prefix as the client spells it, with no final slash */
    struct slice from;  /* these two are normalised */
    struct slice to;
    struct slice announced; /* X-Forwarded-Prefix, if a proxy in front has added to it */
};

static bool is_below(struct slice path, struct slice prefix, struct arena *arena)
{
    struct slice rest;
    return path_after_prefix(path, prefix, &rest, arena);
}

/* A backend that heeds X-Forwarded-Prefix has put the prefix in itself. Where a path starts with
 * both `from` and `to`, the longer of them says whose it is. */
static bool lacks_prefix(const struct restorer *restorer, struct slice path, struct slice *rest)
{
    if (restorer->announced.length > 0 && is_below(path, restorer->announced, restorer->arena))
        return false;
    return path_after_prefix(path, restorer->to, rest, restorer->arena) &&
           (!is_below(path, restorer->from, restorer->arena) ||
            is_below(restorer->to, restorer->from, restorer->arena));
}

static struct slice with_prefix(const struct restorer *restorer, struct slice rest)
{
    while (restorer->outer.length == 0 &&
           (slice_starts_with(rest, "//") || slice_starts_with(rest, "/\\")))
        rest =
            ARENA_JOIN(restorer->arena, SLICE("/"), slice_from(rest, 2)); /* or it names a host */
    struct slice path = ARENA_JOIN(restorer->arena, restorer->outer, rest);
    return path.length > 0 ? path : slice_of("/");
}

/* Applications often leave the port out. */
static bool is_same_site(struct slice authority, struct slice host)
{
    return host.length > 0 && (slice_equal_any_case(authority, host) ||
                               slice_equal_any_case(authority, http_host_name(host)));
}

static bool has_backend_at(const struct pool *pool, struct slice host, unsigned port)
{
    struct ip ip = {0};
    bool is_bracketed = slice_starts_with(host, "[") && host.length > 2;
    bool is_ip =
        ip_parse(is_bracketed ? (struct slice){host.data + 1, host.length - 2} : host, &ip);
    struct address address = address_of(&ip, port);
    ARRAY_EACH (backend, pool->backends) {
        const struct address_config *listed = &backend->config->address;
        if (is_ip ? address_equal(&backend->endpoint->address, &address)
                  : listed->host && listed->port == port && slice_is_any_case(host, listed->host))
            return true;
    }
    return false;
}

/* Any backend of the route counts, since it is not known which one a cached response came from. */
static bool names_backend(const struct restorer *restorer, struct slice authority, bool is_secure)
{
    struct slice host = http_host_name(authority);
    uint64_t port = url_default_port(is_secure);
    if (host.length < authority.length &&
        (!slice_to_number(slice_from(authority, host.length + 1), &port) || port > UINT16_MAX))
        return false;
    const struct generation_ref *generation = exchange_generation(restorer->exchange);
    for (size_t i = 0; restorer->target && i < restorer->target->pools.count; i++) {
        for (const struct pool *pool = target_pool(restorer->target, i, generation); pool;
             pool = pool->fallback) {
            if (has_backend_at(pool, host, port))
                return true;
        }
    }
    return false;
}

/* Returns the scheme and the authority by which the client reaches the site that `origin` names, or
 * an empty slice if that is another site. */
static struct slice origin_for_client(const struct restorer *restorer, struct slice origin,
                                      struct slice authority)
{
    const struct request_message *message = exchange_message(restorer->exchange);
    struct slice asked = http_head_value(message->request.head, "Host");
    size_t name_length = http_host_name(authority).length;
    bool is_secure = slice_starts_with(origin, "https");
    if (slice_is(slice_from(authority, name_length), is_secure ? ":443" : ":80"))
        authority.length = name_length;
    if (is_same_site(authority, asked) ||
        is_same_site(authority, http_head_value(&message->head, "X-Forwarded-Host")))
        return origin;
    if (!is_same_site(authority, http_head_value(&message->head, "Host")) &&
        !names_backend(restorer, authority, is_secure))
        return slice_of("");
    return ARENA_JOIN(restorer->arena, message->request.scheme, SLICE("://"), asked);
}

/* A relative reference that does not start with a slash needs no change. */
static struct slice restore_url(const struct restorer *restorer, struct slice url)
{
    struct slice tail = url;
    struct slice origin = slice_of("");
    if (scan_skip(&tail, "http://") || scan_skip(&tail, "https://") || scan_skip(&tail, "//")) {
        struct slice authority = scan_until(&tail, "/?#");
        origin = origin_for_client(restorer, slice_between(url.data, tail.data), authority);
        if (origin.length == 0)
            return url;
    }
    struct slice path = scan_until(&tail, "?#");
    if (origin.length > 0 && path.length == 0)
        path = slice_of("/");
    struct slice rest;
    if (lacks_prefix(restorer, path, &rest))
        path = with_prefix(restorer, rest);
    return ARENA_JOIN(restorer->arena, origin, path, tail);
}

/* Refresh: 5; url=/next */
static struct slice restore_refresh(const struct restorer *restorer, struct slice value)
{
    struct slice rest = value;
    scan_while(&rest, "0123456789.;, \t");
    if (scan_skip(&rest, "url"))
        scan_while(&rest, "= \t");
    struct slice quote = scan_while(&rest, "\"'");
    struct slice before = slice_between(value.data, rest.data);
    struct slice url = scan_until(&rest, quote.length == 0      ? ""
                                         : quote.data[0] == '"' ? "\""
                                                                : "'");
    return ARENA_JOIN(restorer->arena, before, restore_url(restorer, url), rest);
}

/* The path / becomes /tool and not /tool/, which a browser would not send to /tool itself. */
static struct slice restore_cookie(const struct restorer *restorer, struct slice cookie)
{
    struct slice path;
    struct slice rest;
    if (!set_cookie_find(cookie, "Path", &path) || set_cookie_needs_root_path(cookie) ||
        !lacks_prefix(restorer, path, &rest))
        return cookie;
    path = with_prefix(restorer, slice_is(rest, "/") ? slice_of("") : rest);
    return set_cookie_put(cookie, "Path", escape_header(path, ";", restorer->arena),
                          restorer->arena);
}

static void on_head(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    const struct prefix_route *route = filter->config;
    const struct prefix_config *prefix = route->prefix;
    struct arena *arena = exchange_arena(exchange);
    struct restorer restorer = {exchange,      arena,
                                route->target, path_spell_prefix(prefix->from, arena),
                                prefix->from,  path_normalise(prefix->to, arena),
                                SLICE("")};
    struct slice announced =
        http_head_value(&exchange_message(exchange)->head, "X-Forwarded-Prefix");
    if (announced.length > restorer.outer.length && slice_starts_with(announced, "/"))
        restorer.announced = path_normalise(announced, arena);
    if (!http_head_reserve(head, 0, arena))
        return;
    ARRAY_EACH (field, head->fields) {
        if (slice_is_any_case(field->name, "Location") ||
            slice_is_any_case(field->name, "Content-Location"))
            field->value = restore_url(&restorer, field->value);
        else if (slice_is_any_case(field->name, "Refresh"))
            field->value = restore_refresh(&restorer, field->value);
        else if (slice_is_any_case(field->name, "Set-Cookie"))
            field->value = restore_cookie(&restorer, field->value);
    }
}

const struct filter_kind restore_prefix_filter = {
    .name = "restore_prefix",
    .on_head = on_head,
};
