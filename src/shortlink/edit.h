/* What an operator can ask of a table. Each action runs on the table's own thread. */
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

/* Runs the action on the table's thread, and waits for it. For a task that has unlocked. */
bool links_execute(link_action *action, const struct link_params *params, struct text *out);
