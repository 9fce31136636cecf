/* The short links of one file, which outlive reloads. Workers only follow them. A thread of the
 * table's own has the index and the file. Opening, closing and freeing a table wait for that
 * thread, so they are for a task that has unlocked. */
#pragma once

#include "base/registry.h"
#include "io/timer.h"
#include "observe/counters.h"
#include "shortlink/store.h"

struct link_table {
    struct record record; /* named by its file, so that renaming a table changes nothing */
    struct link_index index;
    struct counters counters; /* the last row is for the table's own thread */
    struct link_store store;
    struct loop disk_loop;
    struct timer save_timer;
    uint64_t hits_at_last_save;
};

void link_tables_init(struct registry *tables);

/* Touches no file. */
struct link_table *link_table_hold(struct registry *tables, const char *file, unsigned workers);

/* Loads it the first time, and later takes back a file that was let go of. */
bool link_table_open(struct link_table *table, struct text *errors);

/* Saves the hits and closes the file. Links are still followed, but cannot be changed. */
void link_table_close(struct link_table *table);

/* Where a normal path leads, or an empty slice. */
struct slice link_table_lookup(struct link_table *table, struct slice path, unsigned worker,
                               struct arena *arena);
