/* What --index adds to a crawl: it keeps the queue in the index, so that the crawl can be resumed,
 * and it decides which pages are gone. Only the main thread may call these functions. A failure
 * stops the crawl.
 *
 * A page that answers with a permanent redirect, a 404 or anything else but text is dropped at
 * once. Pages that redirect temporarily are dropped at the end, unless they are so many that the
 * origin seems to be down.
 *
 * A page that the crawl did not reach is left alone, unless a crawl from the same starting points
 * reached it before, within the present --depth. Such a page is dropped if this crawl saw all that
 * its starting points lead to, and no crawl from elsewhere has reached the page. Otherwise the page
 * is rechecked, and its own answer decides. */
#pragma once

#include "crawler/crawl.h"

/* Moves the crawl's starting points into the index. If the same crawl was cut short, it goes on. */
void indexing_start(struct crawl *crawl, const struct invocation *invocation);

void indexing_put(struct crawl *crawl, const struct page *page, const struct page_text *text);

/* Returns whether the index had the page. */
bool indexing_drop(struct crawl *crawl, struct slice url);

/* Commits, if it is time to. Call it only between two pages. */
void indexing_save(struct crawl *crawl);

/* Call this once the queue has run empty. It drops or queues each page that was not reached. */
void indexing_sweep(struct crawl *crawl);

/* Judges the temporary redirects, commits, and forgets the queue unless there is more to do. */
void indexing_finish(struct crawl *crawl);
