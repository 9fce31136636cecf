/* A batch of short links that have been checked against a table and each other, but not yet added
 * to the table. A batch does no I/O, and is used on the thread that owns the table's index. */
#pragma once

#include "base/text.h"
#include "shortlink/index.h"

struct link_batch {
    const struct link_index *table;
    bool may_replace;
    struct link_index staged;
    size_t replaced;  /* staged links that replace one in the table */
    size_t unchanged; /* links that already exist, and so are not staged */
};

void link_batch_init(struct link_batch *batch, const struct link_index *table, bool may_replace);
void link_batch_free(struct link_batch *batch);

/* Stages a link, and generates its code if `code` is empty. Returns the link, or NULL after adding
 * a line to `errors`. */
const struct short_link *link_batch_add(struct link_batch *batch, struct slice code,
                                        struct slice url, uint64_t hits, struct text *errors);

/* Adds an error line about `value`, which is shortened if it is long. */
void link_report_error(const char *noun, struct slice value, const char *fault,
                       struct text *errors);
