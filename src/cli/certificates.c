/* `evenkeel certificates`: prints the certificates that the running daemon has in use. */
#include "cli/remote.h"

static enum exit_status certificates(const struct invocation *invocation)
{
    return remote_print(invocation,
                        flag_value(invocation, "json") ? "certificates json\n" : "certificates\n");
}

const struct command certificates_command = {
    .name = "certificates",
    .synopsis = "[-s SOCKET | -c FILE] [--json]",
    .summary = "Show each certificate's names, source, expiry and last error",
    .flags = (const struct flag[]){REMOTE_FLAGS, {"json", 0, NULL, "Print JSON"}, {0}},
    .run = certificates,
};
