/* Lets the access step name the authenticators that a request must satisfy. For the client's
 * worker. */
#pragma once

#include "proxy/http/stage.h"

/* Whether the pipeline of this route has the auth step. The access step checks other readings of
 * the path for an API key too.  */
static inline bool route_may_authenticate(const struct route *route)
{
    return route->authenticator || (route->frontend->authenticates &&
                                    (route_checks_other_readings(route) || route->needs_key));
}

/* The routes whose authenticators are required, in order, and then NULL. */
const struct route *auth_required(struct exchange *exchange, size_t index);

/* Whether the route has an authenticator that the request has yet to be put to. A service may
 * decide by the path, so it is asked once for each route. */
bool auth_is_lacking(struct exchange *exchange, const struct route *route);

/* Requires the route's authenticator. `path` is the normal form of the path that has reached the
 * route, and must last as long as the exchange. Returns false if too many are required, or if
 * memory ran out. */
bool auth_require(struct exchange *exchange, const struct route *route, struct slice path);
