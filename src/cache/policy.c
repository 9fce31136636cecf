#include "cache/policy.h"

#include "http/date.h"
#include "http/list.h"

#define MAX_HEURISTIC_LIFETIME (24 * 3600)

static bool is_cacheable_by_default(unsigned status)
{
    static const unsigned statuses[] = {200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501};
    for (size_t i = 0; i < LENGTH_OF(statuses); i++) {
        if (statuses[i] == status)
            return true;
    }
    return false;
}

static size_t count_fields(const struct http_head *head, const char *name)
{
    size_t count = 0;
    ARRAY_EACH (field, head->fields)
        count += slice_is_any_case(field->name, name);
    return count;
}

static bool date_in(const struct http_head *head, const char *name, time_t *when)
{
    return count_fields(head, name) == 1 && http_date_parse(http_head_value(head, name), when);
}

/* These statuses answer one request's range, conditions or errors, and do not apply to others. */
static bool is_about_the_request(unsigned status)
{
    return status < 200 || status == 206 || status == 304 || status == 412 || status == 416 ||
           status == 428 || status == 429 || status == 431 || status == 511;
}

static bool has_storable_form(const struct http_head *response)
{
    struct http_list vary = http_list_named(response, "Vary");
    for (struct slice name; http_list_next(&vary, &name);) {
        if (slice_is(name, "*"))
            return false;
    }
    return !is_about_the_request(response->status) && count_fields(response, "Trailer") == 0 &&
           !slice_starts_with(http_head_value(response, "Content-Type"), "text/event-stream");
}

/* A field for CDNs replaces Cache-Control and Expires (RFC 9213), but private and no-store in
 * Cache-Control still apply. */
static struct directives effective_directives(const struct http_head *response, bool *is_targeted)
{
    static const char *const targeted[] = {"CDN-Cache-Control", "Surrogate-Control"};
    struct directives general = directives_parse(response, "Cache-Control");
    *is_targeted = false;
    for (size_t i = 0; i < LENGTH_OF(targeted); i++) {
        struct directives ours = directives_parse(response, targeted[i]);
        if (!ours.has_any)
            continue;
        ours.is_private |= general.is_private;
        ours.no_store |= general.no_store;
        *is_targeted = true;
        return ours;
    }
    return general;
}

static bool may_be_shared(const struct cache_request *cache_request,
                          const struct http_head *response, const struct directives *directives)
{
    bool is_understood = http_status_reason(response->status)[0] != '\0' ||
                         is_cacheable_by_default(response->status);
    return !directives->no_store && !directives->is_private &&
           (is_understood || !directives->must_understand) &&
           (!cache_request->has_credentials || directives->is_public ||
            directives->must_revalidate || directives->s_maxage != NOT_GIVEN) &&
           (cache_request->rules->set_cookie || count_fields(response, "Set-Cookie") == 0);
}

static int64_t explicit_lifetime(const struct http_head *response,
                                 const struct directives *directives, bool is_targeted, time_t date)
{
    time_t expires;
    if (directives->no_cache)
        return 0;
    if (directives->s_maxage != NOT_GIVEN || directives->max_age != NOT_GIVEN)
        return directives->s_maxage != NOT_GIVEN ? directives->s_maxage : directives->max_age;
    if (is_targeted || count_fields(response, "Expires") == 0)
        return NOT_GIVEN;
    return date_in(response, "Expires", &expires) ? MAX(0, MIN(expires - date, MAX_DELTA_SECONDS))
                                                  : 0;
}

/* The lifetime of a response that states none. If the request had a cookie, the response may be
 * personal, so it gets a lifetime only if it is marked public. */
static int64_t heuristic_lifetime(const struct cache_request *cache_request,
                                  const struct http_head *response,
                                  const struct directives *directives, time_t date)
{
    const struct route_cache *rules = cache_request->rules;
    time_t modified;
    if (!directives->is_public &&
        (cache_request->has_cookie || !is_cacheable_by_default(response->status)))
        return NOT_GIVEN;
    if (rules->ttl != FOREVER)
        return rules->ttl / SECOND;
    if (!rules->heuristic || !date_in(response, "Last-Modified", &modified))
        return NOT_GIVEN;
    return MAX(0, MIN((date - modified) / 10, MAX_HEURISTIC_LIFETIME));
}

/* RFC 9111, 5.1: the first member counts, and the field is ignored if that is not a number. */
static int64_t stated_age(const struct http_head *response)
{
    struct http_list list = http_list_named(response, "Age");
    struct slice first;
    int64_t age = http_list_next(&list, &first) ? delta_seconds(first) : NOT_GIVEN;
    return age == NOT_GIVEN ? 0 : age;
}

/* RFC 9111, 4.2.3. A Date has whole seconds, so it may stand for any moment of one. */
static nanos age_on_arrival(const struct cache_request *cache_request,
                            const struct http_head *response, time_t date, nanos now, time_t wall)
{
    int64_t stated = stated_age(response);
    nanos apparent = MAX(0, MIN(wall - date - 1, MAX_DELTA_SECONDS)) * SECOND;
    return MAX(apparent, stated * SECOND + MAX(0, now - cache_request->sent_at));
}

bool policy_may_store(const struct cache_request *cache_request, const struct http_head *response,
                      nanos now, time_t wall, struct freshness *freshness)
{
    bool is_targeted;
    struct directives directives = effective_directives(response, &is_targeted);
    time_t date;
    if (!date_in(response, "Date", &date))
        date = wall;
    int64_t lifetime = explicit_lifetime(response, &directives, is_targeted, date);
    if (lifetime == NOT_GIVEN)
        lifetime = heuristic_lifetime(cache_request, response, &directives, date);
    *freshness = (struct freshness){
        .born_at = now - age_on_arrival(cache_request, response, date, now, wall),
        .lifetime = MAX(0, lifetime),
        .may_be_stale =
            !directives.no_cache && !directives.must_revalidate && !directives.proxy_revalidate};
    /* s-maxage forbids serving stale, except where the response itself allows that explicitly. */
    bool uses_route_stale_if_error =
        directives.s_maxage == NOT_GIVEN && cache_request->rules->stale_if_error != FOREVER;
    if (freshness->may_be_stale) {
        freshness->while_revalidating = MAX(0, directives.stale_while_revalidate);
        freshness->if_error = directives.stale_if_error != NOT_GIVEN ? directives.stale_if_error
                              : uses_route_stale_if_error
                                  ? cache_request->rules->stale_if_error / SECOND
                                  : 0;
    }
    freshness->may_be_stale &= directives.s_maxage == NOT_GIVEN;
    bool is_useful =
        freshness_left(freshness, now) + MAX(freshness->while_revalidating, freshness->if_error) >
            0 ||
        count_fields(response, "ETag") + count_fields(response, "Last-Modified") > 0;
    return lifetime != NOT_GIVEN && is_useful && has_storable_form(response) &&
           may_be_shared(cache_request, response, &directives);
}

enum usability policy_usability(const struct freshness *freshness, const struct directives *request,
                                nanos now)
{
    int64_t left = freshness_left(freshness, now);
    if (request->no_cache || (request->min_fresh != NOT_GIVEN && left <= request->min_fresh) ||
        (request->max_age != NOT_GIVEN && freshness_age(freshness, now) >= request->max_age))
        return USE_ONCE_VALIDATED;
    if (left > 0)
        return USE_AS_IS;
    if (left + freshness->while_revalidating > 0)
        return USE_AND_REVALIDATE;
    return freshness->may_be_stale && -left < request->max_stale ? USE_AS_IS : USE_ONCE_VALIDATED;
}

bool policy_covers_error(const struct freshness *freshness, nanos now)
{
    return freshness_left(freshness, now) + freshness->if_error > 0;
}
