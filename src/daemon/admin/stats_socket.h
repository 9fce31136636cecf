/* Opens, restores and closes the daemon's stats sockets and admin.http. For the control thread. */
#pragma once

#include "daemon/daemon.h"

bool stats_socket_open(struct daemon *daemon, const struct admin_api *api,
                       const struct admin_config *config, struct text *errors);

/* Rebinds each socket whose file was deleted or replaced, and reapplies admin.mode to the
 * others. */
void stats_socket_restore(struct daemon *daemon, struct text *warnings);

void stats_socket_close(struct daemon *daemon);
