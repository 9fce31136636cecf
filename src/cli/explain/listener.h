/* Finds the listener that a URL stands for. Only the main thread may call these. */
#pragma once

#include "cli/explain/request.h"

/* Sets the listener, local address and server name of the report's request, and adds the step
 * "listener". `name` is that of --listener, or NULL. Returns EXIT_DONE, or prints why there is no
 * one such listener and returns the status to exit with. */
enum exit_status explain_choose_listener(struct report *report, const struct config *config,
                                         const struct typed_url *url, const char *name);

/* If a TCP listener relays the connection to another listener of the file, makes the report's
 * request one to that listener, adds the step "listener" and returns true. */
bool explain_follow_relay(struct report *report, const struct config *config,
                          const struct offline_outcome *outcome);
