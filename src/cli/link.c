/* `evenkeel link`: edits, lists, imports and exports the running daemon's short links. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "cli/remote.h"
#include "daemon/admin/answer.h"

static const struct verb {
    const char *name;
    const char *operands;
    size_t count;
} verbs[] = {
    {"add", "a table's name and a URL", 2},
    {"list", "a table's name", 1},
    {"remove", "a table's name and a code", 2},
    {"import", "a table's name and a CSV file, or - for stdin", 2},
    {"export", "a table's name", 1},
};

static enum exit_status check_usage(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    const struct verb *verb = NULL;
    for (size_t i = 0; i < LENGTH_OF(verbs) && invocation->operands.count > 0; i++)
        verb = strcmp(invocation->operands.items[0], verbs[i].name) == 0 ? &verbs[i] : verb;
    if (!verb)
        return usage_error(command, "say add, list, remove, import or export");
    if (invocation->operands.count != verb->count + 1)
        return usage_error(command, "%s takes %s", verb->name, verb->operands);
    const char *code = flag_value(invocation, "code");
    if (code && (strcmp(verb->name, "add") != 0 || code[0] == '\0'))
        return usage_error(command, "--code goes with add, and is not empty");
    if (code && !utf8_is_printable(slice_of(code)))
        return fail("the code '%s' has a control character or is not UTF-8; mend it", code);
    if (flag_value(invocation, "replace") && !code && strcmp(verb->name, "import") != 0)
        return usage_error(command, "--replace goes with add --code, or with import");
    return EXIT_DONE;
}

static enum exit_status read_csv(const char *path, struct text *csv)
{
    bool is_read = strcmp(path, "-") == 0 ? file_read_from(STDIN_FILENO, ADMIN_MAX_BODY, csv)
                                          : file_read(path, ADMIN_MAX_BODY, csv);
    if (!is_read && errno == EFBIG)
        return fail("%s is over %d MiB; import it in parts", path, ADMIN_MAX_BODY >> 20);
    if (!is_read)
        return fail("cannot read %s: %s", path, strerror(errno));
    const char *problem = text_file_decode(csv);
    return problem ? fail("cannot read %s: %s", path, problem) : EXIT_DONE;
}

/* Sends the file's contents and not its path, since the daemon's user may be unable to read it. */
static enum exit_status add_csv(const char *path, struct text *request)
{
    struct text csv = {0};
    enum exit_status status = read_csv(path, &csv);
    text_printf(request, " %zu\n", csv.length);
    text_add(request, text_slice(&csv));
    text_free(&csv);
    return status;
}

static enum exit_status compose(const struct invocation *invocation, struct text *request)
{
    char **words = invocation->operands.items;
    const char *code = flag_value(invocation, "code");
    text_printf(request, "link %s", words[0]);
    words_add(request, words[1]);
    bool imports = strcmp(words[0], "import") == 0;
    if (!imports && invocation->operands.count > 2)
        words_add(request, words[2]);
    if (code)
        words_add(request, code);
    if (flag_value(invocation, "replace"))
        words_add(request, "replace");
    if (imports)
        return add_csv(words[2], request);
    text_add_string(request, "\n");
    return EXIT_DONE;
}

static enum exit_status edit_links(const struct invocation *invocation)
{
    struct text request = {0};
    enum exit_status status = check_usage(invocation);
    if (status == EXIT_DONE)
        status = compose(invocation, &request);
    if (status == EXIT_DONE)
        status = request.failed ? fail("out of memory") : remote_print(invocation, request.data);
    text_free(&request);
    return status;
}

const struct command link_command = {
    .name = "link",
    .synopsis = "[-s SOCKET | -c FILE] add NAME URL [--code CODE] | list NAME | remove NAME CODE | "
                "import NAME FILE | export NAME",
    .summary = "Edit a table of short links",
    .flags =
        (const struct flag[]){
            REMOTE_FLAGS,
            {"code", 0, "CODE", "The code or old path to use, instead of a generated one"},
            {"replace", 0, NULL, "Let a code that is or was in use lead to its new URL"},
            {0},
        },
    .takes_operands = true,
    .run = edit_links,
};
