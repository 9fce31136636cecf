/* A batch of short links that have been checked against a table and each other, but not yet added
 * to the table. A batch does no I/O, and is used on the thread that owns the table's index. */
#pragma once

#include "base/text.h"
#include "shortlink/contents.h"

struct link_rules {
    enum link_codes codes;
    struct counter_sequence sequence;
    bool may_replace;
};

struct link_batch {
    struct link_contents *table;
    struct link_rules rules;
    struct link_contents staged; /* its counter goes on from the table's */
    size_t added;
    size_t replaced;
    size_t unchanged;
};

void link_batch_init(struct link_batch *batch, struct link_contents *table,
                     struct link_rules rules);
void link_batch_free(struct link_batch *batch);

/* Whether the table takes codes from a counter, or has done so. */
static inline bool uses_counter(const struct link_contents *table, enum link_codes codes)
{
    return codes == LINK_CODES_COUNTER || table->counter.is_used;
}

/* Stages a link, and generates its code if `code` is empty. Returns the link, or NULL after adding
 * a line to `errors`. */
const struct short_link *link_batch_add(struct link_batch *batch, struct slice code,
                                        struct slice url, uint64_t hits, struct text *errors);

/* Stages a code that another table has removed, so that this one never gives it. On failure, adds a
 * line to `errors`. */
bool link_batch_add_removed(struct link_batch *batch, struct slice code, struct text *errors);

/* Adds an error line about `value`, which is shortened if it is long. */
void link_report_error(const char *noun, struct slice value, const char *fault,
                       struct text *errors);
