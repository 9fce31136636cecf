/* Reads and writes rows of CSV with libcsv, and keeps their line numbers. Any thread. */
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
    size_t count;                        /* up to the last that is not empty */
    size_t cells;                        /* with the empty ones at its end */
    struct slice text;                   /* as it is written, trimmed */
    size_t line;                         /* on which it starts */
    const char *fault;
    struct arena *arena; /* holds the fields */
};

/* Reads the next row that is not empty, or returns false at the end. A row with a fault is the
 * last. Each call empties `arena`, and then keeps the fields of the row there. */
bool csv_read(struct csv *csv, struct arena *arena, struct csv_row *row);

void csv_write_field(struct slice field, struct text *out);
