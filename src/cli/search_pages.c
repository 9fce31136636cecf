/* `evenkeel search`: its flags. The crawler does the work, in crawler/search/command.c. */
#include "cli/crawler.h"

const struct command search_pages_command = {
    .name = "search",
    .synopsis = "FILE [--page N] [--urls | --json] [--] WORD...",
    .summary = "Find pages in an index that 'cache warm --index' wrote",
    .flags =
        (const struct flag[]){
            {"page", 0, "N", "Show this page of ten results (1)"},
            {"urls", 0, NULL, "Print only the URLs, of every page that has all the words"},
            {"json", 0, NULL, "Print JSON"},
            {0},
        },
    .takes_operands = true,
    .run = exec_crawler,
};
