/* What becomes of the objects in a cache's folder that were filed under the first form of a route's
 * source. That form left out removed headers and most of what a request can add, so an object is
 * carried over only if the configuration shows that none of those can have shaped it. For the
 * control thread. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Adds one or more struct source_migration to `out` for each route that uses the cache. */
void cache_list_migrations(const struct generation *generation, const struct cache *cache,
                           struct text *out);
