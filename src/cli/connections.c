/* `evenkeel connections`: lists the running daemon's client connections, or closes one. */
#include "cli/remote.h"

static enum exit_status connections(const struct invocation *invocation)
{
    size_t count = invocation->operands.count;
    if (count != 0 && (count != 2 || strcmp(invocation->operands.items[0], "close") != 0))
        return usage_error(invocation->command,
                           "give no argument to list the connections, or close ID");
    return remote_forward(invocation);
}

const struct command connections_command = {
    .name = "connections",
    .synopsis = "[-s SOCKET | -c FILE] [close ID]",
    .summary = "List the running daemon's open connections, or close one",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .takes_operands = true,
    .run = connections,
};
