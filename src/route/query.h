/* Edits the parameters of a query, and leaves the bytes of those that stay as they are. If memory
 * runs out, the arena is marked as failed. Any thread may call these. */
#pragma once

#include "base/slice_list.h"

/* Appends the parameters of `sent` to `own`, but for those that a backend could take for one of
 * `own`. Neither query has a leading ?. */
struct slice query_merge(struct slice own, struct slice sent, struct arena *arena);

/* Removes from a target or a URL each parameter whose decoded name matches a pattern, in which *
 * is any text. Returns `target` itself if there is none. */
struct slice query_remove(struct slice target, slice_list patterns, struct arena *arena);
