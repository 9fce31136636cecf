/* A backend may read a path otherwise than the router did. This keeps such a reading from getting
 * round a guard or a limit. */
#pragma once

#include "proxy/http/exchange/state.h"

/* For a request that its own route allows. Ends the exchange, and returns why, if another reading
 * would be refused. Otherwise the limits of every reading have joined the admission, and if one
 * needed an API key, `exchange->application` is set. */
enum end_reason ambiguity_check(struct exchange *exchange);

/* guard.c: why the route's networks or its need of a key refuse the request, or NO_ENDING. */
enum end_reason guard_verdict(struct exchange *exchange, const struct route *route,
                              struct request *request, bool ignores_case);
