/* A discovery's table of names: finds, adds and frees them. See discovery.h. */
#include "upstream/discovery/discovery.h"

#include <stdlib.h>

const struct dns_name *discovery_find(const struct discovery *discovery, const char *text)
{
    return table_get(&discovery->by_text, slice_of(text));
}

const char *discovery_error(const struct dns_name *name)
{
    return name && name->error[0] ? name->error : "no answer yet";
}

struct dns_name *discovery_want(struct discovery *discovery, const char *text)
{
    struct dns_name *name = table_get(&discovery->by_text, slice_of(text));
    if (!name) {
        name = calloc(1, sizeof *name + strlen(text) + 1);
        if (!name || !table_put(&discovery->by_text,
                                slice_of(memcpy(name->text, text, strlen(text) + 1)), name)) {
            free(name);
            return NULL;
        }
        name->discovery = discovery;
        name->missing_since = FOREVER;
        name->is_service = slice_starts_with(slice_of(text), SERVICE_PREFIX);
        list_append(&discovery->names, &name->link);
    }
    name->is_wanted = name->is_awaited = true;
    return name;
}

void discovery_sweep(struct discovery *discovery)
{
    LIST_EACH (node, &discovery->names) {
        struct dns_name *name = CONTAINER_OF(node, struct dns_name, link);
        if (name->is_wanted || name->lookup.queries > 0)
            continue;
        table_remove(&discovery->by_text, slice_of(name->text));
        list_remove(&name->link);
        records_free(&name->records);
        free(name);
    }
}
