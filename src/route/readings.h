/* Lists the readings of a path, which are the ways in which some backend might interpret it: with
 * %2F or a backslash as a slash, decoded twice, without ;parameters, with dot segments or doubled
 * slashes kept, and so on. Case and a final slash are left to the caller. Any thread. */
#pragma once

#include "base/arena.h"
#include "base/macros.h"
#include "route/work.h"

struct readings {
    /* Distinct and normalised; the first is the path's own normal form. */
    ARRAY_OF(struct slice) paths;
    bool climbs_above_root; /* in some reading, a .. had no segment to remove */
};

/* Whether every backend reads the path as it is written. */
bool path_is_plain(struct slice path);

/* Whether a path in normal form still holds what some backend takes for a .. segment. */
bool path_hides_dot_segment(struct slice normal, struct arena *arena);

/* Whether a .. removes a segment that some backend does not read as one plain name. That backend
 * may remove more: it reads /a/;/../b as /b, where the normal form is /a/b. */
bool path_removes_ambiguous_segment(struct slice sent);

/* Fills `readings`. `is_whole` is true if `path` is the start of the path that the backend
 * receives. Returns false if there are too many readings, or if the work budget or memory ran
 * out. */
bool path_readings(struct slice path, bool is_whole, struct readings *readings,
                   struct routing_work *work, struct arena *arena);
