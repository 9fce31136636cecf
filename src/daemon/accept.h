/* Taking clients in, and keeping the workers evenly loaded. For a worker's own thread. */
#pragma once

#include "daemon/worker.h"

void acceptors_start(struct worker_generation *worker_generation);

/* A port that is closing first gives up the clients that have already reached it. */
void acceptors_stop(struct worker_generation *worker_generation);

/* Tries again wherever accepting was paused. */
void acceptors_resume(struct worker *worker);
