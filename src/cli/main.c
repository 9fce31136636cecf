/* The program's entry point. It finds the command that the first argument names, and runs it. */
#include <ares.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <unistd.h>

#include "base/suggest.h"
#include "cli/command.h"

/* Each command NAME is defined as NAME_command in NAME.c. */
/* clang-format off */
#define COMMANDS(ROW) \
    ROW(run) ROW(check) ROW(stats) ROW(reload) ROW(upgrade) ROW(backend) ROW(connections) \
    ROW(requests) ROW(tail) ROW(certificates) ROW(limit) ROW(cache) ROW(search_pages) ROW(link) \
    ROW(key) ROW(where) ROW(explain) ROW(plan) ROW(simulate) ROW(schema)
/* clang-format on */

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)

#define POINT_TO_COMMAND(name) &name##_command,
static const struct command *const commands[] = {COMMANDS(POINT_TO_COMMAND)};

static void print_overview(FILE *out)
{
    fputs("usage: evenkeel COMMAND [OPTION]...\n\nA load-balancing proxy.\n\n", out);
    for (size_t i = 0; i < LENGTH_OF(commands); i++)
        fprintf(out, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'evenkeel COMMAND --help' lists a command's options, and 'evenkeel --version' gives\n"
          "the version. The manual is evenkeel(8) and evenkeel.yaml(5).\n",
          out);
}

static enum exit_status run_named(int count, char **arguments)
{
    struct suggestion suggestion = {.typed = arguments[0]};
    for (size_t i = 0; i < LENGTH_OF(commands); i++) {
        if (strcmp(arguments[0], commands[i]->name) == 0)
            return command_run(commands[i], count, arguments);
        suggestion_offer(&suggestion, commands[i]->name);
    }
    if (suggestion.best)
        print_error("unknown command '%s'; did you mean '%s'?", arguments[0], suggestion.best);
    else
        print_error("unknown command '%s'; 'evenkeel --help' lists them", arguments[0]);
    return EXIT_USAGE;
}

static enum exit_status dispatch(int count, char **arguments)
{
    if (count < 1) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    struct slice word = slice_of(arguments[0]);
    if (slice_is(word, "help") && count > 1)
        return run_named(2, (char *[]){arguments[1], "--help", NULL});
    if (slice_is(word, "--help") || slice_is(word, "-h") || slice_is(word, "help"))
        print_overview(stdout);
    else if (slice_is(word, "--version"))
        puts("evenkeel " EVENKEEL_VERSION);
    else
        return run_named(count, arguments);
    return EXIT_DONE;
}

/* Opens /dev/null in place of a closed stdin, stdout or stderr. Otherwise a client's socket could
 * become stderr, and be sent the log. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    }
    return true;
}

int main(int count, char **arguments)
{
    if (!fill_standard_descriptors())
        return EXIT_FAILED;
    /* The exit does not wait for a thread that a slow disk holds, so OpenSSL must outlive main. */
    if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL))
        return fail("cannot set up OpenSSL");
    if (ares_library_init(ARES_LIB_INIT_ALL) != ARES_SUCCESS) /* before any thread starts */
        return fail("cannot set up the resolver");
    return flush_output(dispatch(count - 1, arguments + 1));
}
