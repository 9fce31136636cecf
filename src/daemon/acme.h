/* Runs the ACME client for the certificates that the current generation asks for. */
#pragma once

#include "base/text.h"

struct daemon;
struct generation;

/* For a task, or the control thread at startup, while a new file is being prepared. The change may
 * still be abandoned. Privileges have not been dropped yet at startup. */
bool daemon_acme_prepare(struct daemon *daemon, struct generation *next, struct text *errors);

/* For a task, once the workers have a new generation. */
void daemon_acme_commit(struct daemon *daemon);

/* Lets the client order. Call it when the daemon becomes ready, and after an upgrade has failed. */
void daemon_acme_start(struct daemon *daemon);

/* For a task, before an upgrade starts the new process, which goes on with any order. */
void daemon_acme_hand_over(struct daemon *daemon);

/* The daemon has stopped accepting, for an upgrade or to exit. This may be called many times. */
void daemon_acme_stop(struct daemon *daemon);

/* For the control thread, once the tasks have stopped and while the workers still run. */
void daemon_acme_finish(struct daemon *daemon);
