/* `evenkeel requests`: prints the running daemon's sample of recent requests. */
#include <stdio.h>

#include "cli/remote.h"

static enum exit_status requests(const struct invocation *invocation)
{
    char line[32];
    snprintf(line, sizeof line, "requests%s%s\n", flag_value(invocation, "slow") ? " slow" : "",
             flag_value(invocation, "json") ? " json" : "");
    return remote_print(invocation, line);
}

const struct command requests_command = {
    .name = "requests",
    .synopsis = "[-s SOCKET | -c FILE] [--slow] [--json]",
    .summary = "Show a sample of the running daemon's recent requests",
    .flags =
        (const struct flag[]){
            REMOTE_FLAGS,
            {"slow", 0, NULL, "Weigh each request by how long it took"},
            {"json", 0, NULL, "Print JSON"},
            {0},
        },
    .run = requests,
};
