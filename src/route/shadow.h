/* Finds the rules that can never match because earlier rules take all their requests. The index is
 * needed only while a file is loaded, and one thread at a time may use it. */
#pragma once

#include "route/router.h"

/* The index is allocated in the arena. If memory runs out, these functions set arena->failed. */
struct shadow_index *shadow_index_create(struct arena *arena);

/* Adds the next rule. If an earlier rule covers each pair of its hosts and paths, returns the
 * number of the first rule that covers the last pair. Otherwise returns ROUTE_NONE. */
size_t shadow_index_add(struct shadow_index *index, const struct rule *rule);
