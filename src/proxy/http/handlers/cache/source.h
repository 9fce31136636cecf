/* The part of a cache key that a route's settings decide. Any thread may call it. */
#pragma once

#include "config/config.h"

/* Two routes can take one URL, by a header or the client, and must not swap their answers. This is
 * kept on disk. */
uint64_t cache_source_of(const struct listener_config *listener, const struct route_config *route,
                         const char *pool);
