/* What RFC 9111 lets a shared cache store, and for how long. Callers pass the time from clock_boot,
 * so that setting the wall clock changes no age. Lifetimes and ages are in whole seconds. Any
 * thread may call these. */
#pragma once

#include "config/config.h"
#include "http/directives.h"

struct freshness {
    nanos born_at; /* when the response's age was 0 */
    uint32_t lifetime;
    uint32_t while_revalidating; /* this and `if_error` count from the end of the lifetime */
    uint32_t if_error;
    bool may_be_stale;
};

/* The facts about a request that decide whether its response may be stored. */
struct cache_request {
    const struct route_cache *rules;
    nanos sent_at;
    bool has_credentials;
    bool has_cookie;
};

static inline bool cache_request_is_personal(const struct cache_request *request)
{
    return request->has_credentials || request->has_cookie;
}

/* False if the response may not be stored, or could never be used. `wall` is the time since 1970,
 * for comparing with the response's dates. */
bool policy_may_store(const struct cache_request *cache_request, const struct http_head *response,
                      nanos now, time_t wall, struct freshness *freshness);

static inline int64_t freshness_age(const struct freshness *freshness, nanos now)
{
    return MAX(0, now - freshness->born_at) / SECOND;
}

/* The seconds of freshness that remain; 0 or less once the response is stale. */
static inline int64_t freshness_left(const struct freshness *freshness, nanos now)
{
    return freshness->lifetime - freshness_age(freshness, now);
}

enum usability {
    USE_AS_IS,
    USE_AND_REVALIDATE,
    USE_ONCE_VALIDATED,
};

enum usability policy_usability(const struct freshness *freshness, const struct directives *request,
                                nanos now);
bool policy_covers_error(const struct freshness *freshness, nanos now);
