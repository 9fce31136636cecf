#include "crawler/database.h"

static bool check(struct database *database, bool ok)
{
    if (!ok && !database_has_failed(database))
        text_add_string(&database->error, sqlite3_errmsg(database->handle));
    return ok;
}

/* SQLite keeps the pages in its cache, and makes the file only when that is full. */
void database_open_temporary(struct database *database)
{
    database->is_temporary = true;
    check(database, sqlite3_open("", &database->handle) == SQLITE_OK &&
                        sqlite3_exec(database->handle, "PRAGMA journal_mode = OFF; BEGIN", NULL,
                                     NULL, NULL) == SQLITE_OK);
}

void database_close(struct database *database)
{
    statements_finalize(&database->statements);
    if (database->is_temporary)
        sqlite3_close(database->handle);
    text_free(&database->error);
    *database = (struct database){0};
}

static bool bind_values(sqlite3_stmt *statement, const struct sql_value *values)
{
    int result = SQLITE_OK;
    for (int i = 0; i < sqlite3_bind_parameter_count(statement) && result == SQLITE_OK; i++) {
        struct slice text = values[i].text;
        result = text.data ? sqlite3_bind_text(statement, i + 1, text.data, (int)text.length,
                                               SQLITE_STATIC)
                           : sqlite3_bind_int64(statement, i + 1, values[i].number);
    }
    return result == SQLITE_OK;
}

static void copy_row(sqlite3_stmt *statement, struct sql_row *row)
{
    text_truncate(&row->text, 0);
    for (int i = 0; i < MIN(sqlite3_column_count(statement), (int)LENGTH_OF(row->numbers)); i++) {
        if (sqlite3_column_type(statement, i) != SQLITE_TEXT) {
            row->numbers[i] = sqlite3_column_int64(statement, i);
            continue;
        }
        const char *text = (const char *)sqlite3_column_text(statement, i);
        text_add_string(&row->text, text ? text : "");
        row->text.failed |= !text;
    }
}

bool database_run(struct database *database, struct sql_row *row, const char *sql,
                  const struct sql_value *values)
{
    if (database_has_failed(database))
        return false;
    sqlite3_stmt *statement = statements_get(&database->statements, database->handle, sql);
    if (!check(database, statement && bind_values(statement, values)))
        return false;
    int result = sqlite3_step(statement);
    check(database, result == SQLITE_ROW || result == SQLITE_DONE);
    if (result == SQLITE_ROW && row) {
        copy_row(statement, row);
        if (row->text.failed)
            text_add_string(&database->error, "out of memory");
    }
    sqlite3_reset(statement);
    return result == SQLITE_ROW && !database_has_failed(database);
}
