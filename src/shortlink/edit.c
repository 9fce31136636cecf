#include "shortlink/edit.h"

#include "shortlink/code.h"
#include "shortlink/import_export.h"

static bool has_file(const struct link_table *table, struct text *out)
{
    if (!table->store.database)
        text_add_string(out, "this process has let go of the file; try again, or reload\n");
    return table->store.database != NULL;
}

/* Writes the file before the index, so that a link is served only once it is on disk. `to_remove`
 * is a link to remove, or NULL. */
static bool commit(struct link_table *table, struct link_batch *batch,
                   const struct short_link *to_remove, struct text *out)
{
    if (!link_contents_reserve(&table->contents, &batch->staged)) {
        text_add_string(out, "out of memory\n");
        return false;
    }
    if (!has_file(table, out) || !link_store_change(&table->store, &batch->staged, to_remove, out))
        return false;
    link_contents_merge(&table->contents, &batch->staged);
    return true;
}

bool links_add(const struct link_params *params, struct text *out)
{
    struct link_batch batch;
    link_batch_init(&batch, &params->table->contents, params->rules);
    const struct short_link *link = link_batch_add(&batch, params->code, params->text, 0, out);
    bool is_done = link && commit(params->table, &batch, NULL, out);
    if (is_done) {
        code_write(short_link_code(link), out);
        text_add_string(out, "\n");
    }
    link_batch_free(&batch);
    return is_done;
}

bool links_import(const struct link_params *params, struct text *out)
{
    struct link_batch batch;
    struct text errors = {0};
    link_batch_init(&batch, &params->table->contents, params->rules);
    bool is_read = links_read_csv(params->text, &batch, &errors);
    bool is_done = is_read && commit(params->table, &batch, NULL, &errors);
    if (is_done)
        text_printf(out, "imported: %zu added, %zu replaced, %zu unchanged\n", batch.added,
                    batch.replaced, batch.unchanged);
    else
        text_printf(out, "nothing was imported:\n%s", text_string(&errors));
    text_free(&errors);
    link_batch_free(&batch);
    return is_done;
}

/* A code that a counter can give is remembered even if the table has no counter yet. */
static bool commit_removal(const struct link_params *params, const struct short_link *link,
                           struct text *out)
{
    struct link_batch batch;
    link_batch_init(&batch, &params->table->contents, params->rules);
    struct slice code = short_link_code(link);
    bool is_staged = !is_counter_code(code) || link_contents_add_removed(&batch.staged, code);
    if (!is_staged)
        text_add_string(out, "out of memory\n");
    bool is_done = is_staged && commit(params->table, &batch, link, out);
    link_batch_free(&batch);
    return is_done;
}

bool links_remove(const struct link_params *params, struct text *out)
{
    struct link_table *table = params->table;
    struct arena arena = {0};
    struct slice code = params->code;
    const char *fault = code_normalise(&code, &arena);
    struct short_link *link = fault ? NULL : link_index_find(&table->contents.links, code);
    arena_free(&arena);
    if (!link) {
        link_report_error("code", params->code,
                          fault ? fault : "is not in the table; 'link list' shows those that are",
                          out);
        return false;
    }
    if (!commit_removal(params, link, out))
        return false;
    text_printf(out, "removed the link to %.*s\n", SLICE_ARGS(short_link_url(link)));
    link_contents_remove(&table->contents, link);
    return true;
}

bool links_list(const struct link_params *params, struct text *out)
{
    links_write_list(&params->table->contents.links, out);
    return true;
}

bool links_export(const struct link_params *params, struct text *out)
{
    links_write_csv(&params->table->contents, params->rules.codes, out);
    return true;
}

struct action_call {
    link_action *action;
    const struct link_params *params;
    struct text *out;
    bool is_done;
};

static void run_action(void *argument)
{
    struct action_call *call = argument;
    call->is_done = call->action(call->params, call->out);
}

bool links_execute(link_action *action, const struct link_params *params, struct text *out)
{
    struct action_call call = {action, params, out, false};
    loop_call(&params->table->disk_loop, run_action, &call);
    return call.is_done;
}
