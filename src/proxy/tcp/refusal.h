/* Decides whether a TCP listener refuses a connection before any limit counts it. */
#pragma once

#include "proxy/frontend.h"

/* Returns NOT_ENDED if the connection may go on to the route's limits and pool. */
static inline enum end_reason relay_refusal(const struct route *route, const struct ip *client)
{
    if (!access_allows(&route->frontend->config->access, client) ||
        !access_allows(&route->config->access, client))
        return REJECTED_DENIED;
    return route->pool ? NOT_ENDED : REJECTED_NO_ROUTE;
}
