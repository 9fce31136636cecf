/* What an operator can ask of a table. The control thread calls, and waits for the keeper. */
#pragma once

#include "shortlink/table.h"

struct link_params {
    struct link_table *table;
    struct slice code;
    struct slice text; /* a URL, or CSV */
    bool may_replace;
};

/* False if nothing has changed, and `out` says why. */
typedef bool link_action(const struct link_params *params, struct text *out);

link_action links_add, links_import, links_remove, links_list, links_export;

/* Calls `meanwhile` several times a second while it waits. */
bool links_execute(link_action *action, const struct link_params *params, void (*on_wait)(void),
                   struct text *out);
