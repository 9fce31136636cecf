/* SQLite notices damage to the structure of a file, but not to what it holds, and a search would
 * then miss pages or print wrong URLs. So each block (to SQLite, a page) of an index ends in a
 * checksum, which is set when the block is written and checked when it is read. */
#pragma once

#include <sqlite3.h>

struct checksums {
    sqlite3_io_methods methods; /* must be first */
    const sqlite3_io_methods *plain;
};

/* Call this before the database's first statement. `checksums` must outlive the connection. A block
 * that is damaged gives SQLITE_CORRUPT. Returns an SQLite result code. */
int checksums_start(struct checksums *checksums, sqlite3 *database);
