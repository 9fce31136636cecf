/* `evenkeel run`: runs the daemon in the foreground. */
#include "daemon/run.h"
#include "cli/command.h"

static enum exit_status run(const struct invocation *invocation)
{
    return daemon_run(flag_value(invocation, "config")) ? EXIT_DONE : EXIT_FAILED;
}

const struct command run_command = {
    .name = "run",
    .synopsis = "-c FILE",
    .summary = "Serve in the foreground, logging to stderr",
    .flags = (const struct flag[]){CONFIG_FLAG, {0}},
    .needs_config = true,
    .run = run,
};
