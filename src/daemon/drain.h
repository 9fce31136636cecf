/* The two ways to exit: draining after TERM, and retiring after an upgrade. For the control
 * thread. */
#pragma once

#include "daemon/daemon.h"

void drain_init(struct daemon *daemon);

/* Starts to drain. A second call exits at once. */
void daemon_terminate(struct daemon *daemon);

/* Leaves the sockets to the new process, and exits once this process's connections have ended. */
void daemon_retire(struct daemon *daemon);

void daemon_stop_accepting(struct daemon *daemon);
