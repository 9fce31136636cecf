/* Applies the `log` section to the daemon's log. For startup, and then for tasks. */
#pragma once

#include "config/config.h"

/* Starts what the section needs. At startup, lines also go to syslog from here on, so that it hears
 * why a start fails. */
bool log_output_prepare(const struct log_config *config, bool is_startup, struct text *errors);

void log_output_commit(const struct log_config *config);
