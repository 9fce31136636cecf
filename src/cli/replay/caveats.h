/* Notes what a replay cannot tell, but only where it matters for the two files. Only the main
 * thread may call these. */
#pragma once

#include "cli/replay/findings.h"

/* For the changed limits that a request meets. `route_depends_on` is empty, or names the unknown
 * value without which the request takes another route. */
void caveats_of_limits(struct replayed *replayed,
                       const struct offline_outcome *const outcomes[SIDES],
                       struct slice route_depends_on, struct findings *findings);

/* For a request that the old file cannot have handled as the log says. */
void caveat_of_mismatch(const struct logged *logged, struct findings *findings);

/* For what else the line lacks. */
void caveats_of_line(struct replayed *replayed, struct findings *findings);

/* For the listeners that the log has used. Call this at the end. */
void caveats_of_listeners(const struct pairs *pairs, struct findings *findings);

bool log_is_sampled(const struct replayed *replayed);

/* UNKNOWN_CLIENT if the listener tells clients apart by their addresses, or else empty. */
struct slice unknown_client(const struct replayed *replayed);
