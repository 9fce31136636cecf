/* Moves bytes one way between two connections, never faster than the receiver takes them. It copies
 * small amounts and splices large ones. A zeroed pump is ready. Only the connections' thread may
 * call these. */
#pragma once

#include "io/conn.h"

struct pump {
    bool is_bulk;
    bool source_ended;
};

/* Moves what can be moved now, and returns how many bytes were read from `from`. The caller must
 * then check `broken` on both connections. When `from` ends cleanly, `to` is shut down, unless
 * `is_last` says that the caller is about to close `to` anyway. */
size_t pump_run(struct pump *pump, struct conn *from, struct conn *to, bool is_last);

/* Whether the source has ended and the kernel has taken all that it sent. */
static inline bool pump_is_done(const struct pump *pump, const struct conn *to)
{
    return pump->source_ended && !conn_is_congested(to);
}
