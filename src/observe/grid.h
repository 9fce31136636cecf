/* Formats text in aligned columns. Add the cells row by row, starting with the heading. One thread
 * at a time may use a grid. */
#pragma once

#include "base/text.h"

#define GRID_MAX_COLUMNS 16

struct grid {
    const char *alignment; /* a letter for each column: l for left, r for right */
    struct text cells;
};

/* Several cells may be added at once, with tabs between them. */
PRINTF_LIKE(2) void grid_add(struct grid *grid, const char *format, ...);

/* Adds one cell of untrusted text, with unprintable characters made safe. */
void grid_add_text(struct grid *grid, const char *string);

/* Writes the grid and frees it. */
void grid_finish(struct grid *grid, struct text *out);
