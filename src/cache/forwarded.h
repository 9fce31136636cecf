/* What a request's forwarding fields add to its cache key: Forwarded, X-Forwarded-* and
 * X-Evenkeel-*. Origins build pages from these and seldom name them in Vary. The client's address
 * and the request id never count. Any thread may call these. */
#pragma once

#include "base/text.h"
#include "http/head.h"

/* Whether the fields of `request`, which goes to the origin, say more than its URL does. `unedited`
 * is the same request before the route's edits, whose own values are in the key already. */
bool forwarded_affects_key(const struct http_head *request, const struct http_head *unedited,
                           struct slice scheme, struct slice host);

/* Writes the forwarding fields for the cache key, without the client's address and the request
 * id. */
void forwarded_describe(const struct http_head *request, struct text *out);
