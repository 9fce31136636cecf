/* `evenkeel reload`: asks the running daemon to reload its configuration file. */
#include "cli/remote.h"

static enum exit_status reload(const struct invocation *invocation)
{
    return remote_print(invocation, "reload\n");
}

const struct command reload_command = {
    .name = "reload",
    .synopsis = "[-s SOCKET | -c FILE]",
    .summary = "Make the running daemon apply its file, and print what changed",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = reload,
};
