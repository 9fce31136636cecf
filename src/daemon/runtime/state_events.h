/* The recent events, as lines of the state that an upgrade passes on. Any thread. */
#pragma once

#include "base/text.h"

void state_write_events(struct text *out);
void state_restore_events(struct slice state);
