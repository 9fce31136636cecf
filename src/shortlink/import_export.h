/* A table of links as CSV, or as a list for people. Pure. */
#pragma once

#include "shortlink/batch.h"

/* False if any row is wrong; `errors` then has a line for each of the first few. */
bool links_read_csv(struct slice text, struct link_batch *batch, struct text *errors);

/* Both are in the order of the codes. */
void links_write_csv(const struct link_index *index, struct text *out);
void links_write_list(const struct link_index *index, struct text *out);
