/* The SQLite file of a link table. Every call blocks, and one thread at a time may use a store. If
 * a call returns true, its change is on disk. Otherwise nothing has changed, and `errors` has a
 * line that says why. */
#pragma once

#include "base/text.h"
#include "shortlink/contents.h"

/* A zeroed store is closed. */
struct link_store {
    const char *path;
    struct sqlite3 *database;
    int lock_fd; /* its lock keeps other daemons out */
    int version; /* as last read from the file; 0 if the file was empty */
    bool has_failed_save;
};

/* Creates the file if it does not exist. */
bool link_store_open(struct link_store *store, const char *path, struct text *errors);
void link_store_close(struct link_store *store);

/* Adds what the file has and `contents` lacks, and moves the counter past what the file reserves.
 */
bool link_store_load(struct link_store *store, struct link_contents *contents, struct text *errors);

/* Writes `changes`, and deletes `to_remove` unless it is NULL. */
bool link_store_change(struct link_store *store, const struct link_contents *changes,
                       const struct short_link *to_remove, struct text *errors);

/* Gives back the numbers that are reserved and unused, so that the next process skips none. */
bool link_store_release_numbers(struct link_store *store, struct link_counter *counter,
                                struct text *errors);

bool link_store_save_hits(struct link_store *store, const struct link_index *index,
                          struct text *errors);
