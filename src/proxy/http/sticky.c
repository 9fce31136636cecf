#include "proxy/http/sticky.h"

#include <limits.h>
#include <stdio.h>

#include "http/directives.h"
#include "http/h1/hop.h"
#include "upstream/pool/cookie.h"

/* The settings of the pool's cookie, or NULL if it has none. A pool of a split that is not sticky
 * borrows them from one that is, or that one would collect all of the users in the end. */
static const struct sticky_config *settings_for(const struct route *route, const struct pool *pool)
{
    for (size_t i = 0; !pool->config->sticky.cookie && i < route->config->split.count; i++)
        pool = route->split->pools[i];
    return pool->config->sticky.cookie ? &pool->config->sticky : NULL;
}

/* The cookie that shows that the user has been given this pool, and not just one with a backend of
 * the same name. */
static struct sticky_cookie find_issued(const struct exchange *exchange, const struct pool *pool)
{
    const struct sticky_config *sticky = settings_for(exchange->route, pool);
    const struct http_head *request = exchange->request.head;
    if (!sticky)
        return (struct sticky_cookie){0};
    struct sticky_cookie cookie = cookie_find(pool, sticky, request, COOKIE_FORMER);
    if (cookie.kind != COOKIE_NONE || !pool->cookie_owner)
        return cookie;
    cookie = cookie_find(pool, sticky, request, COOKIE_BARE);
    return table_get(&pool->cookie_owner->by_token, cookie.token) ? (struct sticky_cookie){0}
                                                                  : cookie;
}

/* How strongly the request's cookies hold it to the pool: the lower the stronger, and UINT_MAX for
 * not at all. The oldest cookie counts most, and that of a fallback pool least. */
static unsigned hold_of(const struct exchange *exchange, const struct pool *first)
{
    nanos now = worker_now(exchange_worker(exchange));
    for (const struct pool *pool = first; pool; pool = pool->fallback) {
        struct sticky_cookie cookie = find_issued(exchange, pool);
        if (cookie.kind != COOKIE_NONE &&
            ((cookie.backend && backend_keeps_users(cookie.backend)) || pool_can_serve(pool, now)))
            return cookie.position + (pool == first ? 0 : UINT_MAX / 2);
        if (pool->fallback && (tier_is_serving(&pool->tiers[TIER_MAIN]) ||
                               tier_is_serving(&pool->tiers[TIER_BACKUP])))
            break;
    }
    return UINT_MAX;
}

int sticky_pool_of_split(const struct exchange *exchange)
{
    const struct route *route = exchange->route;
    if (!(exchange->request.head->kinds & KIND(FIELD_COOKIE)) ||
        !settings_for(route, route->split->pools[0]))
        return PICK_NONE;
    int kept = PICK_NONE;
    unsigned strongest = UINT_MAX;
    for (size_t i = 0; i < route->config->split.count; i++) {
        if (route->config->split.items[i].weight == 0 || (exchange->tried_pools & 1ULL << i))
            continue;
        unsigned hold = hold_of(exchange, route->split->pools[i]);
        if (hold < strongest) {
            strongest = hold;
            kept = (int)i;
        }
    }
    return kept;
}

/* Browsers drop a cookie with one of these prefixes unless it is Secure. */
static bool has_secure_prefix(struct slice name)
{
    struct slice prefix = slice_split(&name, '-');
    return slice_is_any_case(prefix, "__Secure") || slice_is_any_case(prefix, "__Host");
}

static bool is_https(const struct exchange *exchange)
{
    return slice_is(exchange->scheme, "https");
}

/* SameSite=None brings a user who returns from another site, as from signing in or paying, to the
 * same backend. Browsers accept it only with Secure. */
static void add_cookie(struct exchange *exchange, struct http_head *response, struct slice name,
                       struct slice value, nanos max_age)
{
    char lifetime[32] = "";
    if (max_age != FOREVER)
        snprintf(lifetime, sizeof lifetime, "; Max-Age=%lld", (long long)(max_age / SECOND));
    bool is_secure = is_https(exchange) || has_secure_prefix(name);
    struct slice cookie =
        ARENA_JOIN(&exchange->arena, name, SLICE("="), value,
                   SLICE("; Path=/; HttpOnly; SameSite="), slice_of(is_secure ? "None" : "Lax"),
                   slice_of(lifetime), slice_of(is_secure ? "; Secure" : ""));
    http_head_append(response, "Set-Cookie", cookie, &exchange->arena);
}

/* A browser sends no SameSite=Lax cookie with a form that another site posts, yet lets the response
 * replace that cookie. Over plain HTTP it sends no Sec-Fetch-Site, but marks a navigation with
 * Upgrade-Insecure-Requests. */
static bool is_cross_site_post(const struct request *request)
{
    if (!slice_is(request->head->method, "POST"))
        return false;
    struct slice site = http_head_value(request->head, "Sec-Fetch-Site");
    if (site.length > 0)
        return slice_is(site, "cross-site");
    struct slice origin = http_head_value(request->head, "Origin");
    if (origin.length == 0 || !http_head_find(request->head, slice_of("Upgrade-Insecure-Requests")))
        return false;
    slice_split(&origin, '/');
    slice_split(&origin, '/');
    return origin.length == 0 || !slice_equal_any_case(http_host_name(origin), request->host);
}

/* A user whose backend is still up does not move because one request went to another. */
static bool is_detour(const struct exchange *exchange)
{
    const struct endpoint *passed_over = exchange->dial.selection.first_choice;
    const struct endpoint *compared = exchange->dial.selection.compared;
    const struct route *route = exchange->route;
    if (compared && !compared->is_failing && endpoint_is_up(compared))
        return true;
    for (size_t i = 0; passed_over && i < MAX(1, route->config->split.count); i++) {
        const struct pool *pool = route->split ? route->split->pools[i] : exchange->dial.pool;
        for (; pool; pool = pool->fallback) {
            const struct sticky_config *sticky = &pool->config->sticky;
            const struct backend *home =
                sticky->cookie
                    ? cookie_find(pool, sticky, exchange->request.head, COOKIE_OF_OTHER_POOL)
                          .backend
                    : NULL;
            if (home && home->endpoint == passed_over && backend_keeps_users(home))
                return true;
        }
    }
    return false;
}

/* A cookie with a max_age is set again, so that it does not expire under an active user. The
 * exceptions let a drain end, and keep Set-Cookie off what other caches would share. */
static bool needs_renewal(const struct exchange *exchange, const struct sticky_config *sticky,
                          const struct http_head *response)
{
    const struct endpoint *endpoint = exchange->dial.selection.lease.endpoint;
    if (sticky->max_age == FOREVER || endpoint_status(endpoint) != STATE_UP)
        return false;
    struct directives said = directives_parse(response, "Cache-Control");
    if (said.is_private || said.no_store)
        return true;
    if (said.max_age != NOT_GIVEN || said.s_maxage != NOT_GIVEN)
        return !said.is_public && said.max_age <= 0 && said.s_maxage <= 0;
    bool is_dated = http_head_find(response, slice_of("Expires")) ||
                    http_head_find(response, slice_of("Last-Modified"));
    return !said.is_public && (said.no_cache || !is_dated);
}

/* Otherwise a user whom the split has moved would go back when the old pool does. */
static void expire_other_pools(struct exchange *exchange, struct http_head *response,
                               struct slice name_set)
{
    const struct route *route = exchange->route;
    for (size_t i = 0; i < route->config->split.count; i++) {
        const struct pool *other = route->split->pools[i];
        struct sticky_cookie cookie = find_issued(exchange, other);
        if (other != exchange->dial.pool && cookie.kind != COOKIE_NONE &&
            !slice_equal(cookie.name, name_set))
            add_cookie(exchange, response, cookie.name, slice_of(""), 0);
    }
}

void sticky_set_cookie(struct exchange *exchange, struct http_head *response)
{
    const struct route *route = exchange->route;
    const struct selection *selection = &exchange->dial.selection;
    const struct pool *pool = dial_pool(&exchange->dial);
    struct slice token = {selection->token, sizeof selection->token};
    if (!pool->config->sticky.cookie) {
        pool = exchange->dial.pool;
        token = slice_of(POOL_ONLY_TOKEN);
        if (!route->split || pool->config->sticky.cookie ||
            request_key(&exchange->request, &route->config->split_key).length > 0)
            return;
    }
    const struct sticky_config *sticky = exchange->is_subrequest ? NULL : settings_for(route, pool);
    if (!sticky || token.data[0] == '\0')
        return;

    bool is_secure = is_https(exchange) || has_secure_prefix(slice_of(sticky->cookie));
    if (is_secure && !pool->state->sets_secure_cookies)
        pool->state->sets_secure_cookies = true;
    struct sticky_cookie sent = cookie_find(pool, sticky, exchange->request.head, COOKIE_FORMER);
    enum cookie_name kind = COOKIE_OWN;
    if (!is_secure && sent.kind != COOKIE_OWN &&
        (sent.kind == COOKIE_FOR_HTTP || pool->state->sets_secure_cookies))
        kind = COOKIE_FOR_HTTP;

    bool is_current = sent.kind == kind && slice_equal(sent.token, token);
    bool may_be_withheld = !is_secure && sent.kind == COOKIE_NONE;
    if ((is_current && !needs_renewal(exchange, sticky, response)) || is_detour(exchange) ||
        (may_be_withheld && is_cross_site_post(&exchange->request)))
        return;
    struct slice name =
        ARENA_JOIN(&exchange->arena, slice_of(sticky->cookie), cookie_suffix(pool, kind));
    add_cookie(exchange, response, name, token, sticky->max_age);
    if (route->split && sent.kind == COOKIE_NONE)
        expire_other_pools(exchange, response, name);
}
