#include "upstream/sticky.h"

#include <limits.h>
#include <stdio.h>

#include "http/directives.h"
#include "http/url.h"
#include "upstream/pool/cookie.h"

/* The settings of the pool's cookie, or NULL if it has none. In a split, a pool that is not sticky
 * borrows the settings of one that is. Otherwise the sticky pool would end up with all the users.
 */
static const struct sticky_config *settings_for(const struct pool_choice *choice,
                                                const struct pool *pool)
{
    for (size_t i = 0; !pool->config->sticky.cookie && i < target_split_size(choice->target); i++)
        pool = choice_pool(choice, i);
    return pool->config->sticky.cookie ? &pool->config->sticky : NULL;
}

/* Finds a cookie that this very pool issued. Another pool's cookie does not count, even if both
 * pools have a backend of the name that the cookie holds. */
static struct sticky_cookie find_issued(const struct pool_choice *choice, const struct pool *pool)
{
    const struct sticky_config *sticky = settings_for(choice, pool);
    const struct http_head *request = choice->request->head;
    if (!sticky)
        return (struct sticky_cookie){0};
    struct sticky_cookie cookie = cookie_find(pool, sticky, request, COOKIE_FORMER);
    if (cookie.kind != COOKIE_NONE || !pool->cookie_owner)
        return cookie;
    cookie = cookie_find(pool, sticky, request, COOKIE_BARE);
    return table_get(&pool->cookie_owner->by_token, cookie.token) ? (struct sticky_cookie){0}
                                                                  : cookie;
}

/* Ranks a pool by the request's cookies. The lowest rank wins, and UINT_MAX means that no cookie
 * selects the pool. An older cookie ranks before a newer one, and a fallback pool's ranks last. */
static unsigned rank_of(const struct pool_choice *choice, const struct pool *first, nanos now)
{
    for (const struct pool *pool = first; pool; pool = pool->fallback) {
        struct sticky_cookie cookie = find_issued(choice, pool);
        if (cookie.kind != COOKIE_NONE &&
            ((cookie.backend && backend_keeps_users(cookie.backend)) || pool_can_serve(pool, now)))
            return cookie.position + (pool == first ? 0 : UINT_MAX / 2);
        if (pool->fallback && (tier_is_serving(&pool->tiers[TIER_MAIN]) ||
                               tier_is_serving(&pool->tiers[TIER_BACKUP])))
            break;
    }
    return UINT_MAX;
}

int sticky_pool_of_split(const struct pool_choice *choice, nanos now)
{
    if (!(choice->request->head->kinds & KIND(FIELD_COOKIE)) ||
        !settings_for(choice, choice_pool(choice, 0)))
        return PICK_NONE;

    int best = PICK_NONE;
    unsigned best_rank = UINT_MAX;
    for (size_t i = 0; i < target_split_size(choice->target); i++) {
        if (choice->target->pools.items[i].weight == 0 || (choice->tried & 1ULL << i))
            continue;
        unsigned rank = rank_of(choice, choice_pool(choice, i), now);
        if (rank < best_rank) {
            best_rank = rank;
            best = (int)i;
        }
    }
    return best;
}

/* Browsers drop a cookie whose name starts with __Secure- or __Host- unless it is Secure. */
static bool must_be_secure(const struct request *request, struct slice name)
{
    struct slice prefix = slice_split(&name, '-');
    return slice_is(request->scheme, "https") || slice_is_any_case(prefix, "__Secure") ||
           slice_is_any_case(prefix, "__Host");
}

/* SameSite=None keeps the backend of a user who returns from another site, as after signing in or
 * paying. Browsers accept SameSite=None only together with Secure. */
static void add_cookie(const struct request *request, struct http_head *response, struct slice name,
                       struct slice value, nanos max_age)
{
    char lifetime[32] = "";
    if (max_age != FOREVER)
        snprintf(lifetime, sizeof lifetime, "; Max-Age=%lld", (long long)(max_age / SECOND));
    bool is_secure = must_be_secure(request, name);
    struct slice cookie =
        ARENA_JOIN(request->arena, name, SLICE("="), value, SLICE("; Path=/; HttpOnly; SameSite="),
                   slice_of(is_secure ? "None" : "Lax"), slice_of(lifetime),
                   slice_of(is_secure ? "; Secure" : ""));
    http_head_append(response, "Set-Cookie", cookie, request->arena);
}

/* A browser leaves out a SameSite=Lax cookie when another site posts a form, but still lets the
 * response replace that cookie. Over plain HTTP it sends no Sec-Fetch-Site, so there such a post is
 * recognised by Origin and Upgrade-Insecure-Requests. */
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

/* Whether only this one request went to another backend than the user's own, which is still up. The
 * user's cookie then stays as it is. */
static bool was_diverted_once(const struct pool_choice *choice, const struct dial *dial)
{
    const struct endpoint *first_choice = dial->selection.first_choice;
    const struct endpoint *compared = dial->selection.compared;
    if (compared && !compared->is_failing && endpoint_is_up(compared))
        return true;

    for (size_t i = 0; first_choice && i < choice->target->pools.count; i++) {
        for (const struct pool *pool = choice_pool(choice, i); pool; pool = pool->fallback) {
            const struct sticky_config *sticky = &pool->config->sticky;
            const struct backend *own =
                sticky->cookie
                    ? cookie_find(pool, sticky, choice->request->head, COOKIE_OF_OTHER_POOL).backend
                    : NULL;
            if (own && own->endpoint == first_choice && backend_keeps_users(own))
                return true;
        }
    }
    return false;
}

/* A cookie with a max_age is set again, so that it does not expire while its user is active. It is
 * not renewed for a draining backend, nor on a response that other caches would share. */
static bool needs_renewal(const struct endpoint *endpoint, const struct sticky_config *sticky,
                          const struct http_head *response)
{
    if (sticky->max_age == FOREVER || endpoint_status(endpoint) != STATE_UP)
        return false;
    struct directives control = directives_parse(response, "Cache-Control");
    if (control.is_private || control.no_store)
        return true;
    if (control.max_age != NOT_GIVEN || control.s_maxage != NOT_GIVEN)
        return !control.is_public && control.max_age <= 0 && control.s_maxage <= 0;
    bool is_dated = http_head_find(response, slice_of("Expires")) ||
                    http_head_find(response, slice_of("Last-Modified"));
    return !control.is_public && (control.no_cache || !is_dated);
}

/* Expires the cookies of the split's other pools. Otherwise a user who was moved away from a failed
 * pool would move back when that pool recovers. */
static void expire_other_pools(const struct pool_choice *choice, const struct pool *chosen,
                               struct http_head *response, struct slice name_just_set)
{
    for (size_t i = 0; i < target_split_size(choice->target); i++) {
        const struct pool *other = choice_pool(choice, i);
        struct sticky_cookie cookie = find_issued(choice, other);
        if (other != chosen && cookie.kind != COOKIE_NONE &&
            !slice_equal(cookie.name, name_just_set))
            add_cookie(choice->request, response, cookie.name, slice_of(""), 0);
    }
}

/* The cookie's value for the backend that answered. A reload since the pick may have changed it, or
 * removed the backend, in which case the token is empty. */
static struct slice token_of(const struct dial *dial)
{
    const struct pool *pool = dial_pool(dial);
    const char *token = dial->selection.grant.token;
    if (pool->generation != dial->selection.grant.generation && pool->config->sticky.cookie) {
        const struct backend *backend = pool_find_backend(pool, dial->selection.lease.endpoint);
        token = backend ? backend->token : "";
    }
    return (struct slice){token, token[0] != '\0' ? STICKY_TOKEN_LENGTH : 0};
}

void sticky_set_cookie(const struct pool_choice *choice, const struct dial *dial,
                       struct http_head *response)
{
    struct request *request = choice->request;
    const struct pool *pool = dial_pool(dial);
    struct slice token = token_of(dial);
    if (!pool->config->sticky.cookie) {
        pool = dial->pool;
        token = slice_of(POOL_ONLY_TOKEN);
        if (!choice->target->picker || pool->config->sticky.cookie ||
            request_key(request, &choice->target->key).length > 0)
            return;
    }
    const struct sticky_config *sticky = settings_for(choice, pool);
    if (!sticky || token.length == 0)
        return;

    bool is_secure = must_be_secure(request, slice_of(sticky->cookie));
    if (is_secure && !pool->state->sets_secure_cookies)
        pool->state->sets_secure_cookies = true;
    struct sticky_cookie sent = cookie_find(pool, sticky, request->head, COOKIE_FORMER);
    enum cookie_name kind = COOKIE_OWN;
    if (!is_secure && sent.kind != COOKIE_OWN &&
        (sent.kind == COOKIE_FOR_HTTP || pool->state->sets_secure_cookies))
        kind = COOKIE_FOR_HTTP;

    bool is_current = sent.kind == kind && slice_equal(sent.token, token);
    bool may_be_withheld = !is_secure && sent.kind == COOKIE_NONE;
    if ((is_current && !needs_renewal(dial->selection.lease.endpoint, sticky, response)) ||
        was_diverted_once(choice, dial) || (may_be_withheld && is_cross_site_post(request)))
        return;

    struct slice name =
        ARENA_JOIN(request->arena, slice_of(sticky->cookie), cookie_suffix(pool, kind));
    add_cookie(request, response, name, token, sticky->max_age);
    if (sent.kind == COOKIE_NONE)
        expire_other_pools(choice, dial->pool, response, name);
}
