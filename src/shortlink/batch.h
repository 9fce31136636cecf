/* Links that have been checked against a table and each other, and are not yet in it. Pure. */
#pragma once

#include "base/text.h"
#include "shortlink/index.h"

struct link_batch {
    const struct link_index *table;
    bool may_replace;
    struct link_index staged;
    size_t replaced;  /* of those staged */
    size_t unchanged; /* were there already, and are not staged */
};

void link_batch_init(struct link_batch *batch, const struct link_index *table, bool may_replace);
void link_batch_free(struct link_batch *batch);

/* An empty code asks for one to be made. Returns the link, or NULL with a line in `errors`. */
const struct short_link *link_batch_add(struct link_batch *batch, struct slice code,
                                        struct slice url, uint64_t hits, struct text *errors);

/* Writes a line about a value, of which it shows only the start. */
void link_report_error(const char *noun, struct slice value, const char *fault,
                       struct text *errors);
