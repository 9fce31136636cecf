/* Finds the code of a URL among those that a counter can give, which no hash of the URL leads to.
 * It is built by the first search, so a table that has no counter pays nothing. It points into one
 * link_index, and is for the thread that owns that index. A zeroed one is ready for use. */
#pragma once

#include "base/table.h"
#include "shortlink/index.h"

struct url_index {
    struct table links;
    bool is_built;
};

/* Sets `link` to the URL's preferred link, or to NULL. Returns false if memory ran out. */
bool url_index_find(struct url_index *urls, const struct link_index *index, struct slice url,
                    struct short_link **link);

/* Call this before `old` leaves the link_index or `link` enters it. Either may be NULL. */
void url_index_replace(struct url_index *urls, const struct short_link *old,
                       struct short_link *link);

void url_index_clear(struct url_index *urls);

/* Of two links to one URL, prefers the one that was given for it, and then the lower number. Either
 * may be NULL. */
struct short_link *preferred_link(struct short_link *first, struct short_link *second);
