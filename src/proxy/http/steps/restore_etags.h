/* Gives the origin back its own entity tags, in place of those that compression made of them. For
 * the exchange's worker. */
#pragma once

#include "proxy/http/exchange/state.h"

void preconditions_restore_tags(struct exchange *exchange);

/* The way back: gives a 304 its tag in the form that the client holds. */
void preconditions_name_held_tag(const struct exchange *exchange, struct http_head *response);

/* A client may write through another route or listener than it read through, so only a GET on a
 * route that does not compress is passed over. Call it after the request's edits. */
static inline void preconditions_prepare(struct exchange *exchange)
{
    if (exchange->route->compresses || !slice_is(exchange->head.method, "GET"))
        preconditions_restore_tags(exchange);
}
