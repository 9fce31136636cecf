/* Imports and exports short links as CSV, and lists them for people. These functions do no I/O, and
 * run on the thread that owns the index. */
#pragma once

#include "shortlink/batch.h"

/* False if any row is wrong; `errors` then has a line for each of the first few. */
bool links_read_csv(struct slice text, struct link_batch *batch, struct text *errors);

/* Both write the links sorted by code. The CSV of a table with a counter ends with a comment for
 * each removed code. */
void links_write_csv(const struct link_contents *table, enum link_codes codes, struct text *out);
void links_write_list(const struct link_index *index, struct text *out);
