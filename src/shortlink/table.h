/* The short links of one file, which outlive reloads. Workers only look links up. The table's own
 * thread owns the index and the file. Opening, closing and freeing a table wait for that thread, so
 * the caller must be a task that has called task_unlock. */
#pragma once

#include "base/registry.h"
#include "io/timer.h"
#include "observe/counters.h"
#include "shortlink/store.h"

struct link_table {
    struct record record; /* keyed by the file's path, so that renaming a table changes nothing */
    struct link_contents contents;
    struct counters counters; /* the last row is for the table's own thread */
    struct link_store store;
    struct loop disk_loop;
    struct timer save_timer;
    uint64_t hits_at_last_save;
};

void link_tables_init(struct registry *tables);

/* Finds or creates the table for `file`, without opening the file. */
struct link_table *link_table_hold(struct registry *tables, const char *file, unsigned workers);

/* Opens the file unless it is open, and loads what the table does not have yet. */
bool link_table_open(struct link_table *table, struct text *errors);

/* Saves the hits and the counter, and closes the file. Links are still served, but cannot be
 * changed. */
void link_table_close(struct link_table *table);

/* Returns the target URL for a normalised path, or an empty slice. Counts a hit or a miss. */
struct slice link_table_lookup(struct link_table *table, struct slice path, unsigned worker,
                               struct arena *arena);
