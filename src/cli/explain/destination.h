/* Tells which pool and backend a request gets, and what decides them. Only the main thread may call
 * this. */
#pragma once

#include "cli/explain/report.h"

/* Adds the steps "pool" and "backend", if the outcome has a pool. */
void explain_destination(struct report *report, const struct config *config,
                         const struct offline_outcome *outcome);
