/* Finding the separator, the header and the columns of a CSV file of links. Pure. */
#pragma once

#include "shortlink/csv.h"

#define NO_COLUMN SIZE_MAX

struct layout {
    size_t code;
    size_t url;
    size_t hits;
    size_t width;
    struct slice header; /* its line; empty if there is none */
};

/* Sets `csv` to read the rows of links in `text`. False adds a line to `errors`. */
bool layout_find(struct slice text, struct layout *layout, struct csv *csv, struct text *errors);

/* Whether the row is a comment, or the header again where two files were joined. */
bool layout_skips(const struct layout *layout, const struct csv_row *row);

/* In a list of URLs with no header, the separator by which the row could also be a URL and then a
 * code. Otherwise NUL. */
char layout_ambiguous_separator(const struct layout *layout, const struct csv_row *row);
