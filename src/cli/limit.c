/* `evenkeel limit`: shows the keys that a limit refuses most, or resets one key's usage. */
#include "cli/remote.h"

static enum exit_status limit(const struct invocation *invocation)
{
    char **words = invocation->operands.items;
    size_t count = invocation->operands.count;
    if (!(count == 2 && strcmp(words[1], "top") == 0) &&
        !(count == 3 && strcmp(words[1], "reset") == 0))
        return usage_error(invocation->command, "name the limit, and then say top or reset KEY");
    return remote_forward(invocation);
}

const struct command limit_command = {
    .name = "limit",
    .synopsis = "[-s SOCKET | -c FILE] NAME top | NAME reset KEY",
    .summary = "Show the keys that a limit refuses most, or forget what one has used",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .takes_operands = true,
    .run = limit,
};
