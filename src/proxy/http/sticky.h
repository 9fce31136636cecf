/* Sticky cookies in an exchange: the pool of a split that they keep, and setting them. */
#pragma once

#include "proxy/http/exchange/state.h"

/* The index of the untried pool of the route's split that the request's cookies keep, or
 * PICK_NONE. */
int sticky_pool_of_split(const struct exchange *exchange);

/* Adds the Set-Cookie fields that a backend's response needs, if any. */
void sticky_set_cookie(struct exchange *exchange, struct http_head *response);
