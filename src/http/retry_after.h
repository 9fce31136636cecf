/* Reads Retry-After (RFC 9110, 10.2.3). Any thread may call this. */
#pragma once

#include "base/clock.h"
#include "http/head.h"

/* How long the response asks its client to wait, up to `max`. Returns 0 if the field is missing or
 * malformed, or its date has passed. `now` is the time since 1970, in seconds. */
nanos http_retry_after(const struct http_head *response, time_t now, nanos max);
