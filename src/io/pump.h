/* Moves bytes one way between two streams, never faster than the receiver takes them. It copies
 * small amounts and splices large ones. A zeroed pump is ready. */
#pragma once

#include "io/conn.h"

struct pump {
    bool is_bulk;
    bool source_ended;
};

/* Does what can be done now, and returns how many bytes it took from `from`. The caller then looks
 * at both streams' `broken`. An orderly end of `from` is passed on to `to`, unless `is_last`: then
 * the caller is about to close `to`, which says the same. */
size_t pump_run(struct pump *pump, struct conn *from, struct conn *to, bool is_last);

/* Whether the source has ended and the kernel has taken all that it sent. */
static inline bool pump_is_done(const struct pump *pump, const struct conn *to)
{
    return pump->source_ended && !conn_is_congested(to);
}
