/* The SQLite file of a link table. Every call blocks, and one thread at a time may use a store. If
 * a call returns true, its change is on disk. Otherwise nothing has changed, and `errors` has a
 * line that says why. */
#pragma once

#include "base/text.h"
#include "shortlink/index.h"

/* A zeroed store is closed. */
struct link_store {
    const char *path;
    struct sqlite3 *database;
    int lock_fd; /* its lock keeps other daemons out */
    bool has_failed_save;
};

/* Creates the file if it does not exist. */
bool link_store_open(struct link_store *store, const char *path, struct text *errors);
void link_store_close(struct link_store *store);

bool link_store_load(struct link_store *store, struct link_index *index, struct text *errors);
bool link_store_put(struct link_store *store, const struct link_index *links, struct text *errors);
bool link_store_remove(struct link_store *store, const struct short_link *link,
                       struct text *errors);
bool link_store_save_hits(struct link_store *store, const struct link_index *index,
                          struct text *errors);
