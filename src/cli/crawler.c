#include "cli/crawler.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Where `make install` puts the crawler, as seen from the folder of evenkeel. */
#define INSTALLED_PATH "../libexec/evenkeel/" CRAWLER_NAME

/* Returns only if the crawler could not be started. */
static enum exit_status exec_from(const char *folder, char **arguments)
{
    struct text path = {0};
    text_printf(&path, "%s/" CRAWLER_NAME, folder);
    if (access(text_string(&path), F_OK) != 0) {
        text_clear(&path);
        text_printf(&path, "%s/" INSTALLED_PATH, folder);
    }
    if (!path.failed)
        execv(path.data, arguments);
    enum exit_status status =
        path.failed
            ? fail("out of memory")
            : fail("cannot run %s: %s; install all of evenkeel, or copy " CRAWLER_NAME " into %s",
                   path.data, strerror(errno), folder);
    text_free(&path);
    return status;
}

enum exit_status exec_crawler(const struct invocation *invocation)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return fail("cannot find " CRAWLER_NAME " without /proc/self/exe: %s; mount /proc",
                    strerror(errno));
    size_t count = invocation->arguments.count;
    char **arguments = calloc(count + 3, sizeof *arguments);
    if (!arguments)
        return fail("out of memory");
    arguments[0] = CRAWLER_NAME;
    arguments[1] = EVENKEEL_VERSION;
    memcpy(arguments + 2, invocation->arguments.items, count * sizeof *arguments);
    enum exit_status status = exec_from(dirname(program), arguments);
    free(arguments);
    return status;
}
