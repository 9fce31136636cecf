/* Copies the runtime's state into a snapshot. For the control thread. */
#pragma once

#include "observe/snapshot.h"
#include "runtime/runtime.h"

/* If memory runs out, the snapshot's arena says so. Names are borrowed until the next sweep. */
void runtime_report(const struct runtime *runtime, struct snapshot *snapshot, nanos now);
