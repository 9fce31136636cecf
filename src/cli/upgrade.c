/* `evenkeel upgrade`: asks the running daemon to hand over to the program that is now on disk. */
#include "cli/remote.h"

const struct command upgrade_command = {
    .name = "upgrade",
    .synopsis = "[-s SOCKET | -c FILE]",
    .summary = "Make the running daemon hand over to the program now on disk",
    .flags = (const struct flag[]){REMOTE_FLAGS, {0}},
    .run = remote_forward,
};
