/* A table's SQLite file. Every call blocks, and is for one thread at a time. A change is on the
 * disk when its call returns true; otherwise none of it is, and `errors` has a line. */
#pragma once

#include "base/text.h"
#include "shortlink/index.h"

/* Zeroed, it is closed. */
struct link_store {
    const char *path;
    struct sqlite3 *database;
    int lock_fd; /* its lock keeps other daemons out */
    bool has_failed_save;
};

/* Makes the file if there is none. */
bool link_store_open(struct link_store *store, const char *path, struct text *errors);
void link_store_close(struct link_store *store);

bool link_store_load(struct link_store *store, struct link_index *index, struct text *errors);
bool link_store_put(struct link_store *store, const struct link_index *links, struct text *errors);
bool link_store_remove(struct link_store *store, const struct short_link *link,
                       struct text *errors);
bool link_store_save_hits(struct link_store *store, const struct link_index *index,
                          struct text *errors);
