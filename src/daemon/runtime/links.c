#include "daemon/runtime/links.h"

#include "base/log.h"

bool links_open(const struct generation *generation, struct text *errors)
{
    bool ok = true;
    ARRAY_EACH (table, generation->links)
        ok &= link_table_open(*table, errors);
    return ok;
}

void links_release_files(struct runtime *runtime)
{
    LIST_EACH (node, &runtime->links.records)
        link_table_close(RECORD_AT(node, struct link_table));
}

void links_reacquire_files(struct runtime *runtime)
{
    struct text errors = {0};
    if (!links_open(runtime->current, &errors))
        log_lines(LOG_ERROR, text_slice(&errors), SIZE_MAX);
    text_free(&errors);
}
