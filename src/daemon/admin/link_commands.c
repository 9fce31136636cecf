/* The `link` commands, which edit and list short links. Each is a task. */
#include <malloc.h>

#include "daemon/admin/commands.h"
#include "shortlink/edit.h"

/* Sets the table that has this name, and how its codes are made. */
static void find_table(const struct daemon *daemon, const char *name, struct link_params *params,
                       struct text *out)
{
    const struct generation *generation = daemon->runtime.current;
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < generation->links.count; i++) {
        const struct links_config *config = &generation->config->links.items[i];
        if (strcmp(config->section.name, name) == 0) {
            params->table = generation->links.items[i];
            params->rules.codes = config->codes;
            params->rules.sequence = counter_sequence_of(config);
            return;
        }
        suggestion_offer(&suggestion, config->section.name);
    }
    admin_report_unknown("link table", &suggestion, out);
}

static bool run_action(struct daemon *daemon, const char *name, link_action *action,
                       struct link_params params, struct text *out)
{
    find_table(daemon, name, &params, out);
    task_unlock(&daemon->tasks);
    bool is_done = params.table && links_execute(action, &params, out);
    if (action == links_import)
        malloc_trim(0);
    task_lock(&daemon->tasks);
    return is_done;
}

/* Changes are refused during an upgrade. If it failed, the old process would carry on without
 * them. */
static bool may_change(const struct daemon *daemon, struct text *out)
{
    if (daemon->inheritance.is_taking_over)
        text_add_string(out, "an upgrade is under way; try again in a moment\n");
    return !daemon->inheritance.is_taking_over;
}

/* The words are the table's name, a URL or CSV, and perhaps a code. */
static bool put(struct daemon *daemon, const struct words *words, link_action *action,
                bool may_replace, struct text *out)
{
    struct link_params params = {.code = slice_of(words->count > 2 ? words->items[2] : ""),
                                 .text = slice_of(words->items[1]),
                                 .rules.may_replace = may_replace};
    return may_change(daemon, out) && run_action(daemon, words->items[0], action, params, out);
}

bool add_link(void *daemon, const struct words *words, struct text *out)
{
    return put(daemon, words, links_add, false, out);
}

bool replace_link(void *daemon, const struct words *words, struct text *out)
{
    return put(daemon, words, links_add, true, out);
}

bool import_links(void *daemon, const struct words *words, struct text *out)
{
    return put(daemon, words, links_import, false, out);
}

bool import_links_replacing(void *daemon, const struct words *words, struct text *out)
{
    return put(daemon, words, links_import, true, out);
}

bool remove_link(void *daemon, const struct words *words, struct text *out)
{
    struct link_params params = {.code = slice_of(words->items[1])};
    return may_change(daemon, out) &&
           run_action(daemon, words->items[0], links_remove, params, out);
}

bool list_links(void *daemon, const struct words *words, struct text *out)
{
    return run_action(daemon, words->items[0], links_list, (struct link_params){0}, out);
}

bool export_links(void *daemon, const struct words *words, struct text *out)
{
    return run_action(daemon, words->items[0], links_export, (struct link_params){0}, out);
}
