/* Hands the routes' counters over in an upgrade. Only the control thread may call these. */
#pragma once

#include "daemon/runtime/runtime.h"

void state_write_routes(const struct runtime *runtime, struct text *out);

/* Call it before the workers have any traffic. It skips what it does not understand. */
void state_restore_routes(struct runtime *runtime, struct slice state);
