/* An endpoint's recent failed tries, including those that do not count against its health, such as
 * a status of 500. They serve only to give the reason in the stats. The caller holds the pool's
 * lock. */
#pragma once

#include "upstream/pool/state.h"

void recent_failures_add(struct endpoint *endpoint, const char *failure, nanos now);

/* Whether its latest try failed, or one in the last few seconds. A failure from before the latest
 * change of its state does not count. */
bool recent_failures_exist(const struct endpoint *endpoint, nanos now);

void recent_failures_describe(const struct endpoint *endpoint, struct text *out, nanos now);
