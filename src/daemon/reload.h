/* Changes a running daemon after a new configuration file, a DNS answer or an override. Only tasks
 * may make these changes. */
#pragma once

#include "daemon/daemon.h"

void reload_init(struct daemon *daemon);

/* Builds and applies a new generation from the same configuration, for new DNS answers or
 * overrides. */
bool daemon_rebuild(struct daemon *daemon, struct text *errors);

/* Reads the file again. The log and `report` both say what changed, or why nothing did. */
bool daemon_reload(struct daemon *daemon, struct text *report);
