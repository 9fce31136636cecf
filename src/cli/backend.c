/* `evenkeel backend`: drains, disables, enables or reweights one backend of the running daemon. */
#include <poll.h>
#include <stdio.h>

#include "base/words.h"
#include "cli/remote.h"

#define POLL_INTERVAL_MS 50

static enum exit_status wait_until_idle(const struct invocation *invocation)
{
    struct text line = {0};
    struct text reply = {0};
    text_add_string(&line, "backend");
    words_add(&line, invocation->operands.items[0]);
    words_add(&line, invocation->operands.items[1]);
    text_add_string(&line, " active\n");
    /* Shows the daemon's reply before the wait begins. main reports a failure to write it. */
    fflush(stdout);
    enum exit_status status = line.failed ? fail("out of memory") : EXIT_DONE;
    while (status == EXIT_DONE &&
           (status = remote_fetch(invocation, line.data, &reply)) == EXIT_DONE &&
           !slice_is(text_slice(&reply), "0\n"))
        poll(NULL, 0, POLL_INTERVAL_MS);
    text_free(&line);
    text_free(&reply);
    return status;
}

static enum exit_status backend(const struct invocation *invocation)
{
    size_t count = invocation->operands.count;
    struct slice action = slice_of(count >= 3 ? invocation->operands.items[2] : "");
    bool stops_work = slice_is(action, "drain") || slice_is(action, "disable");
    if (count != (slice_is(action, "weight") ? 4 : 3) ||
        !(stops_work || slice_is(action, "enable") || slice_is(action, "weight")))
        return usage_error(
            invocation->command,
            "name the pool and the backend, and say drain, disable, enable or weight N");
    if (flag_value(invocation, "wait") && !stops_work)
        return usage_error(invocation->command, "--wait goes with drain or disable");
    enum exit_status status = remote_forward(invocation);
    return status == EXIT_DONE && flag_value(invocation, "wait") ? wait_until_idle(invocation)
                                                                 : status;
}

const struct command backend_command = {
    .name = "backend",
    .synopsis =
        "[-s SOCKET | -c FILE] POOL NAME drain [--wait] | disable | enable | weight N|reset",
    .summary = "Override one backend until told otherwise",
    .flags =
        (const struct flag[]){
            REMOTE_FLAGS,
            {"wait", 0, NULL, "Return only when nothing is in flight on it, in any process"},
            {0},
        },
    .takes_operands = true,
    .run = backend,
};
