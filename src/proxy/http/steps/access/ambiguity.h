/* A backend may read a path differently from the router: it may decode %2F, or ignore case. This
 * check keeps such a reading from getting around an access rule or a limit. For the client's
 * worker. */
#pragma once

#include "proxy/http/steps/access/caller.h"

/* For a request that its own route allows. Ends the exchange if the route of some other reading,
 * or of the rewritten path, would refuse the request. Otherwise adds the limits and the
 * authenticators of those routes, and identifies the caller if one of them needs an API key. */
void ambiguity_check(struct exchange *exchange, const struct route *route, struct caller *caller);
