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

/* The authenticators that are required, in order, and then NULL. They are valid while the route is.
 */
const struct authenticator *auth_required(struct exchange *exchange, size_t index);

/* Whether auth_require has been called with this authenticator. */
bool auth_is_required(struct exchange *exchange, const struct authenticator *authenticator);

/* The first to be required says who the user is. `path` is the normal form of the path that it
 * guards, and must last as long as the exchange. Returns false if too many are required, or if
 * memory ran out. */
bool auth_require(struct exchange *exchange, const struct authenticator *authenticator,
                  struct slice path);
