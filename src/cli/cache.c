/* `evenkeel cache`: purges or refreshes objects through the stats socket, or has the crawler
 * fetch them. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/words.h"
#include "cli/crawler.h"
#include "cli/remote.h"
#include "http/url.h"

static bool is_named(const struct given_flag *given, const char *name)
{
    return strcmp(given->flag->name, name) == 0;
}

static bool is_only_for_removal(const struct given_flag *given)
{
    return is_named(given, "prefix") || is_named(given, "tag") || is_named(given, "all");
}

static bool is_selector(const struct given_flag *given)
{
    return is_named(given, "url") || is_only_for_removal(given);
}

static bool is_allowed(const struct given_flag *given, bool is_warming)
{
    if (is_warming)
        return !is_only_for_removal(given);
    return is_selector(given) || is_named(given, "socket") || is_named(given, "config");
}

static bool is_absolute_url(const char *typed)
{
    struct text url = {0};
    bool is_whole = url_resolve(slice_of(""), slice_of(typed), &url);
    text_free(&url);
    return is_whole;
}

/* Checks every flag before acting on any, so that a typo does not leave the job half done. */
static enum exit_status check_flags(const struct invocation *invocation, const char *action)
{
    const struct command *command = invocation->command;
    ARRAY_EACH (given, invocation->flags) {
        const char *name = given->flag->name;
        if (!is_allowed(given, strcmp(action, "warm") == 0))
            return usage_error(command, "--%s does not go with %s; leave it out", name, action);
        if (given->flag->value_name && given->value[0] == '\0')
            return usage_error(command, "--%s needs a value", name);
        if ((is_named(given, "url") || is_named(given, "prefix")) && !is_absolute_url(given->value))
            return usage_error(command,
                               "--%s takes a whole URL, such as http://example.com/a, not '%s'",
                               name, given->value);
    }
    return EXIT_DONE;
}

static enum exit_status remove_selected(const struct invocation *invocation,
                                        const struct given_flag *selector, bool is_one_of_many)
{
    struct text line = {0};
    struct text reply = {0};
    text_printf(&line, "cache %s", invocation->operands.items[0]);
    words_add(&line, invocation->operands.items[1]);
    text_printf(&line, " %s", selector->flag->name);
    if (selector->flag->value_name)
        words_add(&line, selector->value);
    text_add_string(&line, "\n");
    enum exit_status status =
        line.failed ? fail("out of memory") : remote_fetch(invocation, line.data, &reply);
    if (status == EXIT_DONE && is_one_of_many)
        printf("%s %s: ", selector->flag->name, selector->value);
    if (status == EXIT_DONE)
        fputs(text_string(&reply), stdout);
    text_free(&line);
    text_free(&reply);
    return status;
}

struct url_list {
    struct text urls; /* each ends in NUL */
    bool is_faulty;
};

static void add_listed_url(struct slice line, void *context)
{
    struct url_list *list = context;
    if (list->is_faulty || slice_starts_with(line, "#"))
        return;
    size_t start = list->urls.length;
    text_add(&list->urls, line);
    /* A line with more on it than a URL, as search prints without --urls, would match nothing. */
    if (!list->urls.failed && (slice_length_before(line, " \t") < line.length ||
                               !is_absolute_url(list->urls.data + start))) {
        print_error("give one whole URL on each line of stdin, as 'search --urls' does, not '%.*s'",
                    SLICE_ARGS(line));
        list->is_faulty = true;
    }
    text_add_repeated(&list->urls, '\0', 1);
}

/* Checks every line before acting on any. An empty list is no error, since a search may find
 * nothing. */
static enum exit_status remove_listed(const struct invocation *invocation)
{
    static const struct flag url_flag = {.name = "url", .value_name = "URL"};
    struct url_list list = {0};
    const char *problem = file_read_lines(stdin, add_listed_url, &list);
    enum exit_status status = list.is_faulty ? EXIT_FAILED : EXIT_DONE;
    if (problem || list.urls.failed)
        status = fail("cannot read stdin: %s", problem ? problem : "out of memory");
    if (status == EXIT_DONE && list.urls.length == 0)
        print_error("stdin lists no URLs, so there is nothing to %s",
                    invocation->operands.items[0]);
    for (struct slice rest = text_slice(&list.urls); rest.length > 0 && status == EXIT_DONE;) {
        struct given_flag selector = {&url_flag, slice_split(&rest, '\0').data};
        status = remove_selected(invocation, &selector, true);
    }
    text_free(&list.urls);
    return status;
}

/* A terminal or /dev/null on stdin means that the objects were left out by mistake. */
static bool has_list_on_stdin(void)
{
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 && !S_ISCHR(status.st_mode);
}

static enum exit_status purge_or_refresh(const struct invocation *invocation)
{
    size_t count = 0;
    ARRAY_EACH (given, invocation->flags)
        count += is_selector(given);
    if (count == 0 && has_list_on_stdin())
        return remove_listed(invocation);
    if (count == 0)
        return usage_error(invocation->command,
                           "say which objects: --url, --prefix, --tag, --all, or URLs on stdin");
    if (count > 1 && flag_value(invocation, "all"))
        return usage_error(invocation->command,
                           "--all takes every object; give it alone, or not at all");
    ARRAY_EACH (given, invocation->flags) {
        if (is_selector(given) && remove_selected(invocation, given, count > 1) != EXIT_DONE)
            return EXIT_FAILED;
    }
    return EXIT_DONE;
}

static enum exit_status cache(const struct invocation *invocation)
{
    size_t count = invocation->operands.count;
    const char *action = count > 0 ? invocation->operands.items[0] : "";
    bool is_warming = strcmp(action, "warm") == 0;
    if (!is_warming && strcmp(action, "purge") != 0 && strcmp(action, "refresh") != 0)
        return usage_error(invocation->command, "say what to do: purge, refresh or warm");
    if (count == 1 && !(is_warming && flag_value(invocation, "index")))
        return usage_error(invocation->command, "name the cache, as the file does under 'caches'");
    if (count > 2)
        return usage_error(invocation->command, "unexpected argument '%s'; a URL goes after --url",
                           invocation->operands.items[2]);
    enum exit_status status = check_flags(invocation, action);
    if (status != EXIT_DONE)
        return status;
    return is_warming ? exec_crawler(invocation) : purge_or_refresh(invocation);
}

const struct command cache_command = {
    .name = "cache",
    .synopsis = "[-s SOCKET | -c FILE] purge | refresh | warm NAME [OPTION]...",
    .summary = "Remove a cache's objects, mark them stale, or fetch them ahead of clients",
    .flags =
        (const struct flag[]){
            REMOTE_FLAGS,
            {"url", 0, "URL", "A whole URL; may be repeated. If no flag names any, stdin does"},
            {"prefix", 0, "URL", "purge, refresh: every URL that starts so; may be repeated"},
            {"tag", 0, "TAG", "purge, refresh: every object with this tag; may be repeated"},
            {"all", 0, NULL, "purge, refresh: every object"},
            {"sitemap", 0, "FILE",
             "warm: start from this sitemap, a file or a URL; may be repeated"},
            {"depth", 0, "COUNT", "warm: follow links this many steps (3)"},
            {"rate", 0, "RATE", "warm: send requests no faster than this, or off (50/s)"},
            {"max-pages", 0, "COUNT", "warm: stop after this many URLs (100000)"},
            {"timeout", 0, "DURATION", "warm: give up on a response after this long (60s)"},
            {"listener", 0, "NAME", "warm: go only through this listener; may be repeated"},
            {"encoding", 0, "LIST", "warm: an Accept-Encoding to store for; may be repeated"},
            {"index", 0, "FILE", "warm: also index the text for search; NAME is then optional"},
            {0},
        },
    .takes_operands = true,
    .run = cache,
};
