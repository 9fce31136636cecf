/* Runs the crawl's SQL, and prepares each statement only once. After an error it runs nothing more,
 * so a caller need only check `error` at the end. One thread at a time may use a database. */
#pragma once

#include <sqlite3.h>

#include "base/text.h"
#include "crawler/search/statements.h"

/* To use an open SQLite handle, zero this and set `handle`. */
struct database {
    sqlite3 *handle;
    bool is_temporary;
    struct text error;
    struct statements statements;
};

/* A parameter, which is a text unless `text.data` is NULL. */
struct sql_value {
    struct slice text;
    int64_t number;
};

/* A row of a result. A text column goes to `text`, and a number to the place of its column. */
struct sql_row {
    struct text text;
    int64_t numbers[5];
};

/* Opens a database in a file that has no name. Call database_close even if this fails. */
void database_open_temporary(struct database *database);

/* Closes the handle too if the database is temporary. */
void database_close(struct database *database);

/* Runs `sql`, a string literal, with a value for each of its parameters. Returns whether it gave a
 * row, and copies the first to `row` unless that is NULL. */
bool database_run(struct database *database, struct sql_row *row, const char *sql,
                  const struct sql_value *values);

#define SQL_TEXT(slice) ((struct sql_value){.text = (slice)})
#define SQL_NUMBER(value) ((struct sql_value){.number = (int64_t)(value)})
#define SQL(database, row, sql, ...) \
    database_run(database, row, sql, (const struct sql_value[]){__VA_ARGS__})

static inline bool database_has_failed(const struct database *database)
{
    return database->error.length > 0 || database->error.failed;
}
