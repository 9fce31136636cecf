/* All that a table of short links holds in memory, or that a batch is about to add to one. It is
 * for the thread that owns the table, except that any thread may call link_index_hit. */
#pragma once

#include "shortlink/counter.h"
#include "shortlink/url_index.h"

struct link_contents {
    struct link_index links;
    struct url_index urls;
    struct link_index removed; /* codes that the counter must skip; their URLs are empty */
    struct link_counter counter;
};

void link_contents_init(struct link_contents *contents);
void link_contents_clear(struct link_contents *contents);

/* Notes that `code` has been removed. Returns false if memory ran out. */
bool link_contents_add_removed(struct link_contents *contents, struct slice code);

/* link_contents_reserve makes space for `changes`, so that link_contents_merge cannot fail to move
 * them in. */
bool link_contents_reserve(struct link_contents *contents, const struct link_contents *changes);
void link_contents_merge(struct link_contents *contents, struct link_contents *changes);

void link_contents_remove(struct link_contents *contents, struct short_link *link);
