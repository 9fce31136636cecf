/* Decides what would change for one logged request. Where the log lacks something that matters,
 * the request is tried in each way that it may have been sent, less those that the log rules out.
 * A change is certain only if all those ways agree on it. Only the main thread may call this. */
#pragma once

#include "cli/replay/findings.h"

/* Rate limits count the request at `time`, or not at all if that is 0. Returns false if memory ran
 * out. */
bool judge_request(struct replayed *replayed, nanos time, struct findings *findings);
