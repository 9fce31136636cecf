/* What the daemon offers on its stats socket and on admin.http, and where it puts them. */
#pragma once

#include "daemon/daemon.h"

bool stats_socket_open(struct daemon *daemon, const struct admin_api *api,
                       const struct admin_config *config, struct text *errors);

/* Binds again each of them whose file was deleted or replaced, and gives all their mode. */
void stats_socket_restore(struct daemon *daemon, struct text *warnings);

void stats_socket_close(struct daemon *daemon);
