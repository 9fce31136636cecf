/* Normalises URL paths, and matches them against patterns. In a pattern, the segment * stands for
 * any one segment, and ** for any number of segments. Any thread. */
#pragma once

#include "base/arena.h"
#include "http/segment.h"

/* Resolves dot segments and doubled slashes, and decodes every escape but those of / and % and of
 * control characters. A stray % becomes %25. A path that is already normal is returned as it is. */
struct slice path_normalise(struct slice path, struct arena *arena);

/* Resolves dot segments as the normal form does, and changes nothing else. */
struct slice path_without_dots(struct slice path, struct arena *arena);

/* Whether the path's leading segments normalise to `prefix`. If so, sets `rest` to what follows
 * them, with its dot segments resolved and no other change. */
bool path_after_prefix(struct slice path, struct slice prefix, struct slice *rest,
                       struct arena *arena);

/* Spells a normalised prefix as it stands in a URL, without a final slash. */
struct slice path_spell_prefix(struct slice prefix, struct arena *arena);

/* Appends `rest`, which must be empty or start with a slash, to `prefix`. */
struct slice path_join(struct slice prefix, struct slice rest, struct arena *arena);

/* Replaces the prefix `from` with `to`. Returns `path` if it does not start with `from`. */
struct slice path_replace_prefix(struct slice path, struct slice from, struct slice to,
                                 struct arena *arena);

/* Takes time proportional to the product of the two lengths, at worst. */
bool pattern_matches(struct slice pattern, struct slice path);

/* Whether `pattern` matches every path that the pattern `other` matches. True is always right, but
 * false may be wrong. */
bool pattern_covers(struct slice pattern, struct slice other);

/* Decodes a name or value of a query. %00 stays as it is. */
struct slice query_decode(struct slice text, struct arena *arena);
