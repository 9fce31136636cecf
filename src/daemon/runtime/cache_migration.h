/* Decides what happens to cached files that the first release stored. Its hash of a route's source
 * left out removed headers and most of what a request can add. So an object is carried over only if
 * the configuration shows that none of those can have affected it. For tasks, and for startup. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Adds one or more struct source_migration to `out` for each route that uses the cache. */
void cache_list_migrations(const struct generation *generation, const struct cache *cache,
                           struct text *out);
