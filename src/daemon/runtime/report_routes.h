/* Puts the routes and the recent failures into a snapshot. Only the control thread may call it. */
#pragma once

#include "daemon/runtime/runtime.h"
#include "observe/snapshot.h"

/* The snapshot must have its listeners. */
void report_routes(const struct runtime *runtime, struct snapshot *snapshot, nanos now);
