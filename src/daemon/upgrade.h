/* Hands over to the program now on disk. The old process starts the new one with the listening
 * sockets and its state, and keeps accepting until the new one reports that it is ready. */
#pragma once

#include "daemon/daemon.h"

/* For a task. Waits for the outcome, and on success retires this process. The outcome goes to the
 * log and to `report`. */
bool daemon_upgrade(struct daemon *daemon, struct text *report);
