/* Detects the separator, the header and the columns of a CSV file of short links. Any thread may
 * call these. */
#pragma once

#include "shortlink/csv.h"

#define NO_COLUMN SIZE_MAX

struct layout {
    size_t code;
    size_t url;
    size_t hits;
    size_t width;
    struct slice header; /* the header line; empty if there is none */
};

/* Sets `csv` to read the rows of links in `text`. On failure, adds a line to `errors`. */
bool layout_find(struct slice text, struct layout *layout, struct csv *csv, struct text *errors);

/* Whether the row is a comment, or the header again where two files were joined. */
bool layout_skips(const struct layout *layout, const struct csv_row *row);

/* In a list of URLs with no header, a row might also be read as a URL and then a code. Returns the
 * separator that allows that reading, or NUL if there is none. */
char layout_ambiguous_separator(const struct layout *layout, const struct csv_row *row);
