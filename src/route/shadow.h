/* Finds the rules that can never match because earlier rules take all their requests. The index is
 * needed only while a file is loaded, and one thread at a time may use it. */
#pragma once

#include "route/router.h"

/* The index is allocated in the arena. If memory runs out, these functions set arena->failed. */
struct shadow_index *shadow_index_create(struct arena *arena);

/* The earliest and the latest of the rules that together take all the requests of another. Both are
 * ROUTE_NONE if some request may be left. */
struct shadow {
    size_t first;
    size_t last;
};

/* Adds the next rule, and returns the `last` of its shadow. */
size_t shadow_index_add(struct shadow_index *index, const struct rule *rule);

/* The shadow of the rule that was added last. */
struct shadow shadow_of_latest(const struct shadow_index *index);
