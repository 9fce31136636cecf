/* URL paths: their normal form, and patterns over it. In a pattern, the segment * stands for any
 * one segment, and ** for any number of them. */
#pragma once

#include "base/arena.h"
#include "http/segment.h"

/* Resolves dot segments and doubled slashes, and decodes every escape but those of / and % and of
 * control characters. A stray % becomes %25. A path that is already normal is returned as it is. */
struct slice path_normalise(struct slice path, struct arena *arena);

/* Whether the path's leading segments normalise to `prefix`. If so, `rest` is what follows them,
 * with its dot segments resolved and no other change. */
bool path_after_prefix(struct slice path, struct slice prefix, struct slice *rest,
                       struct arena *arena);

/* `rest` is empty or starts with a slash. */
struct slice path_join(struct slice prefix, struct slice rest, struct arena *arena);

/* The two above in turn. Returns `path` if it does not start with `from`. */
struct slice path_replace_prefix(struct slice path, struct slice from, struct slice to,
                                 struct arena *arena);

/* At worst, the product of the two lengths in time. */
bool pattern_matches(struct slice pattern, struct slice path);

/* Whether `pattern` matches every path that `other` does. It may miss a case, but never errs. */
bool pattern_covers(struct slice pattern, struct slice other);

/* Decodes a name or value of a query. %00 stays as it is. */
struct slice query_decode(struct slice text, struct arena *arena);
