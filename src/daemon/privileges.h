/* Switches to the configured `user`, once everything that needs root is open. For the control
 * thread, at startup. */
#pragma once

#include "daemon/change.h"

/* First gives the user the sockets, files and folders that were created for it. */
bool privileges_drop(struct daemon *daemon, const struct change *change, struct text *errors);
