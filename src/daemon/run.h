/* Starts the daemon, handles its signals and stops it. The caller becomes the control thread. */
#pragma once

#include <stdbool.h>

/* Serves until told to stop. Returns false, after saying why, if the daemon could not start. */
bool daemon_run(const char *config_path);
