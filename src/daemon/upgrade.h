/* Handing over to the program now on disk. The old process starts it with the listening sockets and
 * its state, and goes on accepting until it hears that the new one is ready. */
#pragma once

#include "daemon/daemon.h"

/* For a task. Waits for the outcome, and on success retires. The log and `report` both say how it
 * went. */
bool daemon_upgrade(struct daemon *daemon, struct text *report);
