/* Finding the running daemon and asking it something. */
#pragma once

#include "cli/command.h"

/* clang-format off */
#define REMOTE_FLAGS \
    {"socket", 's', "SOCKET", "The daemon's stats socket"}, \
    {"config", 'c', "FILE", "The daemon's file, whose admin.socket says where that is"}
/* clang-format on */

/* Sends one line, and replaces `reply` with the result. A failure goes to stderr. */
enum exit_status remote_fetch(const struct invocation *invocation, const char *line,
                              struct text *reply);

/* The same, but the result goes to stdout. */
enum exit_status remote_print(const struct invocation *invocation, const char *line);

/* The same, with the command's name and its operands for the line. */
enum exit_status remote_forward(const struct invocation *invocation);

/* Where the daemon answers now. A failure goes to stderr. */
bool remote_find(const struct invocation *invocation, struct address *found);

/* For asking again and again: prints nothing and waits only briefly. Returns why there is no
 * reply, or NULL. */
const char *remote_poll(const struct address *address, const char *line, struct text *reply);
