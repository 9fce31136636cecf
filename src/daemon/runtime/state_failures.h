/* The recent failures, as lines of the state that an upgrade passes on. */
#pragma once

#include "daemon/runtime/runtime.h"

/* A task may call this without its lock. */
void state_write_failures(const struct runtime *runtime, nanos now, struct text *out);

/* Call this once the first generation is built, and before it has traffic. */
void state_restore_failures(struct runtime *runtime, struct slice state, nanos now);
