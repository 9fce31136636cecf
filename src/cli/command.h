/* What the program's commands share: flag parsing, --help and error messages. A command describes
 * its flags in a table. Only the main thread may call these functions. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"
#include "base/suggest.h"
#include "config/config.h"

enum exit_status {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE,
};

struct flag {
    const char *name;
    char letter;
    const char *value_name; /* NULL if it takes no value */
    const char *help;
};

/* clang-format off */
#define CONFIG_FLAG {"config", 'c', "FILE", "The configuration file"}
/* clang-format on */

struct given_flag {
    const struct flag *flag;
    const char *value;
};

struct invocation {
    const struct command *command;
    ARRAY_OF(char *) arguments; /* all of them, from the command's name on */
    ARRAY_OF(struct given_flag) flags;
    ARRAY_OF(char *) operands;
};

struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    const struct flag *flags; /* ends with a zeroed flag */
    bool needs_config;
    bool takes_operands;
    enum exit_status (*run)(const struct invocation *invocation);
};

/* Parses the flags and runs the command. `arguments` start with the command's name. */
enum exit_status command_run(const struct command *command, int count, char **arguments);

/* Returns the flag's last value, "" if it takes no value, or NULL if it was not given. */
const char *flag_value(const struct invocation *invocation, const char *name);

/* For a repeatable flag that narrows a choice: whether it was given with `value`, or not at all. */
bool flag_selects(const struct invocation *invocation, const char *name, const char *value);

/* These three print an error to stderr, and return false or the status to exit with. usage_error
 * also prints the command's synopsis. */
PRINTF_LIKE(1) bool print_error(const char *format, ...);
PRINTF_LIKE(1) enum exit_status fail(const char *format, ...);
PRINTF_LIKE(2) enum exit_status usage_error(const struct command *command, const char *format, ...);

/* Loads a configuration file, and prints its errors and warnings. Returns NULL if it has errors. */
struct config *load_and_report(const char *path, enum config_purpose purpose);

enum exit_status fail_for_unknown(const char *what, const struct suggestion *suggestion);
struct pool_config *find_pool_or_report(const struct config *config, const char *name);

/* Prints the text to stdout, and frees it. */
enum exit_status print_result(struct text *result);

/* Returns `status`, or a failure if not all that was printed to stdout could be written. */
enum exit_status flush_output(enum exit_status status);
