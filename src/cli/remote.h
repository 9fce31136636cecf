/* The client of the stats socket: finds the running daemon and sends it a command. These functions
 * block, and only a command's main thread may call them. */
#pragma once

#include "cli/command.h"

/* clang-format off */
#define REMOTE_FLAGS \
    {"socket", 's', "SOCKET", "The daemon's stats socket"}, \
    {"config", 'c', "FILE", "The daemon's file, whose admin.socket says where that is"}
/* clang-format on */

/* Sends one line, and replaces `reply` with the daemon's answer. Prints any failure to stderr. */
enum exit_status remote_fetch(const struct invocation *invocation, const char *line,
                              struct text *reply);

/* Like remote_fetch, but prints the answer to stdout. */
enum exit_status remote_print(const struct invocation *invocation, const char *line);

/* Like remote_print, with the command's name and operands as the line. */
enum exit_status remote_forward(const struct invocation *invocation);

/* Finds the socket at which the daemon answers now. Prints any failure to stderr. */
bool remote_find(const struct invocation *invocation, struct address *found);

/* Like remote_fetch, for polling: prints nothing and has a short timeout. Returns NULL, or the
 * reason why there is no reply. */
const char *remote_poll(const struct address *address, const char *line, struct text *reply);

/* Sends one line, and returns the socket from which to read the answer, or -1 with errno set. */
int remote_open_stream(const struct address *address, const char *line);
