/* The operator's commands on a table of short links. Each action runs on the table's own thread. */
#pragma once

#include "shortlink/batch.h"
#include "shortlink/table.h"

struct link_params {
    struct link_table *table;
    struct slice code;
    struct slice text; /* a URL, or CSV */
    struct link_rules rules;
};

/* Returns false if the action failed and changed nothing; `out` then says why. */
typedef bool link_action(const struct link_params *params, struct text *out);

link_action links_add, links_import, links_remove, links_list, links_export;

/* Runs the action on the table's thread and waits for it. The caller must be a task that has called
 * task_unlock. */
bool links_execute(link_action *action, const struct link_params *params, struct text *out);
