/* The entry point of evenkeel-crawler, which evenkeel runs for `cache warm` and `search`. See
 * cli/crawler.h. */
#include <ctype.h>

#include "cli/crawler.h"
#include "crawler/search/command.h"
#include "crawler/warm.h"

extern const struct command cache_command;
extern const struct command search_pages_command;

/* Parses the flags as evenkeel did, and then does the work. */
static enum exit_status run_with(struct command command,
                                 enum exit_status (*run)(const struct invocation *invocation),
                                 int count, char **arguments)
{
    command.run = run;
    return command_run(&command, count, arguments);
}

int main(int count, char **arguments)
{
    bool is_from_evenkeel = count > 2 && isdigit((unsigned char)arguments[1][0]);
    const char *command = is_from_evenkeel ? arguments[2] : "";
    if (is_from_evenkeel && strcmp(arguments[1], EVENKEEL_VERSION) != 0)
        return fail("evenkeel is version %s, but its " CRAWLER_NAME " is " EVENKEEL_VERSION
                    "; install both from one build",
                    arguments[1]);
    if (strcmp(command, "cache") == 0)
        return flush_output(run_with(cache_command, warm, count - 2, arguments + 2));
    if (strcmp(command, "search") == 0)
        return flush_output(
            run_with(search_pages_command, search_command, count - 2, arguments + 2));
    print_error(CRAWLER_NAME " is not run by hand; use 'evenkeel cache warm' or 'evenkeel search'");
    return EXIT_USAGE;
}
