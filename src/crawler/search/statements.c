#include "crawler/search/statements.h"

#include <stdlib.h>

#include "base/macros.h"

sqlite3_stmt *statements_get(struct statements *statements, sqlite3 *database, const char *sql)
{
    __auto_type place = statements->places;
    while (place->sql && place->sql != sql) {
        if (++place == statements->places + LENGTH_OF(statements->places))
            abort();
    }
    if (!place->sql && sqlite3_prepare_v2(database, sql, -1, &place->prepared, NULL) != SQLITE_OK)
        return NULL;
    place->sql = sql;
    sqlite3_reset(place->prepared);
    return place->prepared;
}

void statements_finalize(struct statements *statements)
{
    for (size_t i = 0; i < LENGTH_OF(statements->places); i++)
        sqlite3_finalize(statements->places[i].prepared);
}
