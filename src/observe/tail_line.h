/* The line that `tail` shows a person for one request. Any thread may call this. */
#pragma once

#include "observe/log_entry.h"

/* `wall_clock_offset` is the wall clock minus the monotonic clock. */
void tail_line_add(struct text *out, const struct log_entry *entry, nanos wall_clock_offset);
