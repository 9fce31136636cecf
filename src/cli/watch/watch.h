/* `stats --watch`: asking the daemon again and again. */
#pragma once

#include "cli/command.h"

/* Shows the live view, or with `raw_line`, prints each answer to that. It outlasts the daemon, and
 * ends only at a signal or when stdout is gone. */
enum exit_status watch_run(const struct address *daemon, const char *raw_line, nanos interval);
