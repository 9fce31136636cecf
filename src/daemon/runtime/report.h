/* Copies the runtime's state into a snapshot. For the control thread. */
#pragma once

#include "daemon/runtime/runtime.h"
#include "observe/snapshot.h"

/* If memory runs out, the snapshot's arena is marked as failed. The snapshot borrows names, which
 * are valid until the next sweep. */
void runtime_report(const struct runtime *runtime, struct snapshot *snapshot, nanos now);

/* A listener that a reload has removed counts as TCP if it never had a request. */
bool runtime_listener_is_tcp(const struct runtime *runtime, const struct listener *listener);
