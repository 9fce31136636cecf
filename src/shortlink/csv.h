/* Reads and writes rows of CSV with libcsv, and tracks line numbers. Any thread may call these. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

#define CSV_MAX_FIELDS 64

struct csv {
    struct slice rest;
    char delimiter;
    size_t lines_passed;
};

struct csv_row {
    struct slice fields[CSV_MAX_FIELDS]; /* trimmed, and empty from `count` on */
    size_t count;                        /* the number of fields, without trailing empty ones */
    size_t cells;                        /* the number of fields, with trailing empty ones */
    struct slice text;                   /* the row's source text, trimmed */
    size_t line;                         /* the line on which the row starts */
    const char *fault;
    struct arena *arena; /* holds the fields */
};

/* Reads the next row that is not empty, or returns false at the end. A row with a fault is the
 * last. Each call empties `arena`, and then keeps the fields of the row there. */
bool csv_read(struct csv *csv, struct arena *arena, struct csv_row *row);

void csv_write_field(struct slice field, struct text *out);
