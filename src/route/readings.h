/* The ways in which some backend might read a path: with %2F or a backslash for a slash, decoded
 * twice, without ;parameters, with dot segments or doubled slashes left alone, and so on. Case and
 * a final slash are left to the caller. */
#pragma once

#include "base/arena.h"
#include "base/macros.h"
#include "route/work.h"

struct readings {
    ARRAY_OF(struct slice) paths; /* no two alike, each in normal form, that of the path first */
    bool climbs_above_root;       /* in one of them, a .. had no segment to remove */
};

/* Whether every backend reads the path as it is written. */
bool path_is_plain(struct slice path);

/* Whether a path in normal form still holds what some backend takes for a .. segment. */
bool path_hides_dot_segment(struct slice normal, struct arena *arena);

/* Whether a .. removes a segment that some backend does not take for one name. That backend may
 * remove more: it reads /a/;/../b as /b, where the normal form is /a/b. */
bool path_removes_ambiguous_segment(struct slice sent);

/* `is_whole` says that nothing comes before `path` in what the backend gets. False if there are too
 * many readings, or if the work or memory ran out. */
bool path_readings(struct slice path, bool is_whole, struct readings *readings,
                   struct routing_work *work, struct arena *arena);
