/* The new process of an upgrade must keep the daemon's stderr, so what it prints there cannot be
 * caught. But a program that lacks a library, or suits another system, fails in the same way
 * whatever it is asked. */
#include "daemon/program_error.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "config/yaml/variables.h"

#define TIMEOUT (2 * SECOND)
#define POLL_INTERVAL_MS 10
#define MAX_OUTPUT 4096

/* Returns 0 if the program could not be started. */
static pid_t ask_for_version(const char *program, int output_fd)
{
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return 0;
    pid_t child = 0;
    char *arguments[] = {(char *)program, "--version", NULL};
    if (posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO) != 0 ||
        posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO) != 0 ||
        posix_spawn(&child, program, &actions, NULL, arguments, environ) != 0)
        child = 0;
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

static bool ends_in_failure(pid_t child)
{
    int status = 0;
    pid_t ended;
    nanos deadline = clock_now() + TIMEOUT;
    while ((ended = waitpid(child, &status, WNOHANG)) == 0 && clock_now() < deadline)
        poll(NULL, 0, POLL_INTERVAL_MS);
    if (ended == 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
    return ended == child && status != 0;
}

static bool redact_environment(struct text *text)
{
    struct arena arena = {0};
    struct variables variables = {0};
    bool has_all = true;
    for (char **each = environ; *each && has_all; each++) {
        struct slice value = slice_of(*each);
        const char *name = arena_copy(&arena, slice_split(&value, '='));
        has_all = name && variables_add(&variables, name, value);
    }
    variables_redact(&variables, text, 0);
    variables_free(&variables);
    arena_free(&arena);
    return has_all && !text->failed;
}

static void read_output(int fd, struct text *output)
{
    char buffer[MAX_OUTPUT];
    ssize_t length = read(fd, buffer, sizeof buffer);
    if (length == sizeof buffer) { /* a value that is cut in two would not be recognised */
        while (length > 0 && buffer[length - 1] != '\n')
            length--;
    }
    text_add(output, slice_trim((struct slice){buffer, MAX(length, 0)}));
}

void program_error_add(const char *program, struct text *out)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC | O_NONBLOCK) != 0)
        return;
    struct text output = {0};
    pid_t child = ask_for_version(program, fds[1]);
    if (child != 0 && ends_in_failure(child))
        read_output(fds[0], &output);
    close(fds[0]);
    close(fds[1]);
    bool has_error = output.length > 0 && redact_environment(&output);
    for (struct slice rest = text_slice(&output); has_error && rest.length > 0;) {
        text_add_printable(out, slice_split(&rest, '\n'));
        text_add_string(out, "\n");
    }
    text_free(&output);
}
