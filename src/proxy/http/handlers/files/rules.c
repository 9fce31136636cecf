#include "proxy/http/handlers/files/rules.h"

#include <errno.h>

#include "base/log.h"
#include "http/file_name.h"

file_name_list file_names_copy(struct pipeline_builder *builder, const file_name_list *names)
{
    file_name_list copy = {0};
    if (names->count > 0 && ARENA_ARRAY(builder->arena, copy, names->count)) {
        ARRAY_EACH (name, *names)
            copy.items[copy.count++] = ARENA_JOIN(builder->arena, *name);
    }
    return copy;
}

bool is_script(const file_name_list *endings, struct slice name)
{
    while (endings->count > 0 && name.length > 0) {
        struct slice segment = slice_split(&name, '/');
        ARRAY_EACH (ending, *endings) {
            if (file_name_is_script(segment, *ending))
                return true;
        }
    }
    return false;
}

bool may_send(const file_name_list *script_endings, const struct file_lookup *lookup)
{
    return lookup->status == FILE_IS_REGULAR &&
           !is_script(script_endings, slice_of(lookup->real_name)) &&
           !is_script(script_endings, slice_of(lookup->name));
}

/* Clients choose the names, so the warnings are few and their text is escaped. */
static void warn(struct exchange *exchange, const struct file_lookup *lookup, const char *why)
{
    static _Atomic nanos quiet_until;
    struct worker_context *worker = exchange_worker(exchange);
    if (!warning_is_due(&quiet_until, worker_now(worker)))
        return;
    text_clear(&worker->scratch);
    text_add_printable(&worker->scratch, slice_of(lookup->name));
    log_warning("listener %s: cannot serve %s/%.200s: %s",
                exchange_session(exchange)->listener->record.name, lookup->root,
                text_string(&worker->scratch), why);
}

enum end_reason report_read_error(struct exchange *exchange, const struct file_lookup *lookup,
                                  int error)
{
    warn(exchange, lookup, strerror(error));
    if (!is_descriptor_or_memory_shortage(error))
        return ABORTED_FILE_ERROR;
    wakeup_group_send(exchange_worker(exchange)->upstream.on_shortage);
    return REJECTED_RESOURCES;
}

enum end_reason report_lookup(struct exchange *exchange, const struct file_lookup *lookup)
{
    switch (lookup->status) {
    case FILE_IS_OUTSIDE:
        warn(exchange, lookup,
             "a symlink leads out of the root; give that folder a route of its own");
        return NOT_ENDED;
    case FILE_IS_HIDDEN:
        warn(exchange, lookup,
             "a symlink leads to a name that starts with a dot; if its files are public, copy "
             "them, or make their folder a root");
        return NOT_ENDED;
    case FILE_IS_DENIED:
        warn(exchange, lookup,
             "permission denied; let the daemon's user read it, and enter the folders above it");
        return REJECTED_FILE_DENIED;
    case FILE_HAS_FAILED:
        return report_read_error(exchange, lookup, lookup->error);
    default:
        return NOT_ENDED;
    }
}
