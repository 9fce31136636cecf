/* The environment variables that a file has used, kept so that their values can be taken out of
 * messages for the log and the stats. A zeroed set is empty. One thread at a time. */
#pragma once

#include "base/table.h"
#include "base/text.h"

struct variable {
    char *name;
    struct slice value; /* in the environment, which the program never changes */
};

struct variables {
    struct variable *items;
    size_t count;
    size_t capacity;
    struct table names; /* the set of the items' names */
};

/* False when memory ran out. */
bool variables_add(struct variables *variables, const char *name, struct slice value);

/* From the offset `start` on, replaces each variable's value in `text` with "${NAME}". Values of
 * under four bytes stay, since they cannot be told from ordinary words. */
void variables_redact(const struct variables *variables, struct text *text, size_t start);

void variables_free(struct variables *variables);
