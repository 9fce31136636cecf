/* Each listener's history, as lines of the state that an upgrade passes on. For the control
 * thread. */
#pragma once

#include "daemon/runtime/runtime.h"

void state_write_history(const struct runtime *runtime, struct text *out);
void state_restore_history(const struct runtime *runtime, struct slice state);
