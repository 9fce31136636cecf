/* Prepares each SQL statement once, and finds it again by the address of its text. One thread at a
 * time may use a set of statements. */
#pragma once

#include <sqlite3.h>

/* A zeroed set is empty. It has a place for every statement in the source. */
struct statements {
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } places[48];
};

/* Returns a statement that is ready to be bound, or NULL if SQLite reports an error. `sql` must be
 * a string literal. */
sqlite3_stmt *statements_get(struct statements *statements, sqlite3 *database, const char *sql);

void statements_finalize(struct statements *statements);
