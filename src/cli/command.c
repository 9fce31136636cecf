#include "cli/command.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/suggest.h"
#include "daemon/config_hooks.h"

#define MAX_FLAGS 32
#define FIRST_LONG_CODE 256

static void vprint_error(const char *format, va_list arguments)
{
    struct text message = {0};
    struct text printable = {0};
    text_vprintf(&message, format, arguments);
    text_add_printable(&printable, text_slice(&message));
    fprintf(stderr, "evenkeel: %s\n", text_string(&printable));
    text_free(&message);
    text_free(&printable);
}

bool print_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    return false;
}

enum exit_status fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    return EXIT_FAILED;
}

enum exit_status usage_error(const struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    fprintf(stderr, "usage: evenkeel %s %s\n", command->name, command->synopsis);
    return EXIT_USAGE;
}

struct config *load_and_report(const char *path, enum config_purpose purpose)
{
    struct text messages = {0};
    struct config *config =
        config_load(path, purpose == CONFIG_TO_SERVE ? &serving_hooks : NULL, &messages);
    fputs(text_string(&messages), stderr);
    text_free(&messages);
    return config;
}

enum exit_status fail_for_unknown(const char *what, const struct suggestion *suggestion)
{
    return suggestion->best
               ? fail("unknown %s '%s'; did you mean '%s'?", what, suggestion->typed,
                      suggestion->best)
               : fail("unknown %s '%s'; use its name from the file", what, suggestion->typed);
}

struct pool_config *find_pool_or_report(const struct config *config, const char *name)
{
    struct suggestion suggestion = {.typed = name};
    ARRAY_EACH (pool, config->pools) {
        if (strcmp(pool->section.name, name) == 0)
            return pool;
        suggestion_offer(&suggestion, pool->section.name);
    }
    fail_for_unknown("pool", &suggestion);
    return NULL;
}

enum exit_status print_result(struct text *result)
{
    enum exit_status status = result->failed ? fail("out of memory") : EXIT_DONE;
    if (!result->failed)
        fputs(text_string(result), stdout);
    text_free(result);
    return status;
}

enum exit_status flush_output(enum exit_status status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail("cannot write the output: %s", strerror(errno));
    return status;
}

const char *flag_value(const struct invocation *invocation, const char *name)
{
    const char *value = NULL;
    ARRAY_EACH (given, invocation->flags) {
        if (strcmp(given->flag->name, name) == 0)
            value = given->value;
    }
    return value;
}

bool flag_selects(const struct invocation *invocation, const char *name, const char *value)
{
    ARRAY_EACH (given, invocation->flags) {
        if (strcmp(given->flag->name, name) == 0 && strcmp(given->value, value) == 0)
            return true;
    }
    return !flag_value(invocation, name);
}

static void print_flag(const struct flag *flag)
{
    char letter[] = {'-', flag->letter, ',', '\0'};
    char spelling[64];
    snprintf(spelling, sizeof spelling, "--%s %s", flag->name,
             flag->value_name ? flag->value_name : "");
    printf("  %3s %-22s %s\n", flag->letter ? letter : "", spelling, flag->help);
}

static enum exit_status print_help(const struct command *command)
{
    printf("usage: evenkeel %s %s\n\n%s.\n\n", command->name, command->synopsis, command->summary);
    for (const struct flag *flag = command->flags; flag->name; flag++)
        print_flag(flag);
    print_flag(&(struct flag){"help", 'h', NULL, "Show this text"});
    return EXIT_DONE;
}

struct getopt_spec {
    struct option options[MAX_FLAGS + 2];
    char letters[2 * MAX_FLAGS + 3];
};

static int code_of(const struct command *command, const struct flag *flag)
{
    return flag->letter ? flag->letter : FIRST_LONG_CODE + (int)(flag - command->flags);
}

static struct getopt_spec getopt_spec_of(const struct command *command)
{
    struct getopt_spec spec = {.options = {{"help", no_argument, NULL, 'h'}}, .letters = ":h"};
    struct option *option = &spec.options[1];
    char *letter = spec.letters + strlen(spec.letters);
    for (const struct flag *flag = command->flags; flag->name; flag++) {
        *option++ = (struct option){flag->name, flag->value_name ? required_argument : no_argument,
                                    NULL, code_of(command, flag)};
        if (flag->letter)
            *letter++ = flag->letter;
        if (flag->letter && flag->value_name)
            *letter++ = ':';
    }
    return spec;
}

static enum exit_status reject_flag(const struct command *command, const char *word)
{
    if (optopt > 0 && optopt < FIRST_LONG_CODE && strncmp(word, "--", 2) != 0)
        return usage_error(command, "unknown option '-%c'", optopt);
    struct suggestion suggestion = {.typed = word + strspn(word, "-")};
    for (const struct flag *flag = command->flags; flag->name; flag++)
        suggestion_offer(&suggestion, flag->name);
    return suggestion.best ? usage_error(command, "unknown option '%s'; did you mean '--%s'?", word,
                                         suggestion.best)
                           : usage_error(command, "unknown option '%s'", word);
}

static enum exit_status parse_and_run(struct invocation *invocation, int count, char **arguments)
{
    const struct command *command = invocation->command;
    struct getopt_spec spec = getopt_spec_of(command);
    for (int code;
         (code = getopt_long(count, arguments, spec.letters, spec.options, NULL)) != -1;) {
        if (code == 'h')
            return print_help(command);
        if (code == ':')
            return usage_error(command, "%s needs a value", arguments[optind - 1]);
        const struct flag *flag = command->flags;
        while (flag->name && code_of(command, flag) != code)
            flag++;
        if (!flag->name)
            return reject_flag(command, arguments[optind - 1]);
        invocation->flags.items[invocation->flags.count++] =
            (struct given_flag){flag, optarg ? optarg : ""};
    }
    invocation->operands.items = arguments + optind;
    invocation->operands.count = count - optind;
    if (command->needs_config && !flag_value(invocation, "config"))
        return usage_error(command, "name the configuration file with -c FILE");
    if (!command->takes_operands && optind < count)
        return usage_error(command, "unexpected argument '%s'", arguments[optind]);
    return command->run(invocation);
}

enum exit_status command_run(const struct command *command, int count, char **arguments)
{
    /* One argument can hold several flags, as -IXPUT does, but no more than it has characters. */
    size_t most_flags = 1;
    for (int i = 0; i < count; i++)
        most_flags += strlen(arguments[i]);
    struct invocation invocation = {command, .arguments = {arguments, count},
                                    .flags.items = calloc(most_flags, sizeof(struct given_flag))};
    if (!invocation.flags.items)
        return fail("out of memory");
    enum exit_status status = parse_and_run(&invocation, count, arguments);
    free(invocation.flags.items);
    return status;
}
