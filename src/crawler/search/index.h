/* The search index: one SQLite file, which one crawl at a time writes while any number of searches
 * read it. A function that fails has printed why. */
#pragma once

#include <sqlite3.h>

#include "crawler/search/page_text.h"

struct index;

/* Creates the file if it is missing or empty. Returns NULL, and leaves the file as it is, if it is
 * damaged, is not an index, has a newer format, or is being written by another crawl. From here to
 * index_close a transaction is always open. */
struct index *index_open_to_write(const char *path);

/* The index stays as it was at this call, whatever a crawl writes later. */
struct index *index_open_to_read(const char *path);

/* Drops what was not committed. `index` may be NULL. */
void index_close(struct index *index);

/* Adds a page, or replaces the one with this URL. An unchanged page costs one look-up. */
bool index_put(struct index *index, struct slice url, const struct page_text *page);

/* Does nothing if no page has this URL. */
bool index_delete(struct index *index, struct slice url);

/* Commits, and begins the next transaction. Words are indexed here, and large batches are much
 * cheaper than small ones, so call this only every second or two. */
bool index_commit(struct index *index);

/* For the crawl's own tables, which share the index's transactions and its format version. The
 * crawl may also read `url`, which is unique text, from the table `pages`. */
sqlite3 *index_database(const struct index *index);

/* Prints the database's last error, with the file's name. Returns false. */
bool index_fail(const struct index *index);
