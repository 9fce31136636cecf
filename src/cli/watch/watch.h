/* `evenkeel stats --watch`: polls the daemon and shows each answer. It runs on the main thread. */
#pragma once

#include "cli/command.h"

/* Shows the live display. If `raw_line` is set, sends that command instead and prints each answer
 * unchanged. Keeps polling if the daemon stops, and ends only on a signal or when stdout cannot be
 * written. */
enum exit_status watch_run(const struct address *daemon, const char *raw_line, nanos interval);
