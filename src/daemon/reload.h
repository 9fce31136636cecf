/* What leads to a change once the daemon runs: a new file, a DNS answer or an override. The
 * changes are made by tasks. */
#pragma once

#include "daemon/daemon.h"

void reload_init(struct daemon *daemon);

/* A new generation from the same file, for new DNS answers or overrides. */
bool daemon_rebuild(struct daemon *daemon, struct text *errors);

/* Reads the file again. The log and `report` both say what changed, or why nothing did. */
bool daemon_reload(struct daemon *daemon, struct text *report);
