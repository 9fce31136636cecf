/* Chooses the part of a page to show with a result. */
#pragma once

#include "base/text.h"
#include "crawler/search/query.h"

/* Appends one printable line of `body`, from the first place where most of the query's phrases
 * stand together, or else from its start. `phrases` has a bit for each phrase to look for. */
void snippet_add(struct text *out, struct slice body, const struct query *query, uint32_t phrases);
