/* The crawl's queue of URLs. It gives out each URL once, in the order in which they were found.
 * Only one thread may use it. */
#pragma once

#include "base/arena.h"
#include "base/table.h"

struct page {
    struct slice url;
    unsigned depth;
    const struct page *found_on; /* NULL for a starting point */
    bool is_taken;
    struct page *next;
};

/* To make an empty frontier, zero it and set `max_pages`. */
struct frontier {
    size_t max_pages;
    size_t taken;
    bool has_overflowed; /* `max_pages` kept a URL out */
    struct arena arena;  /* marked as failed if memory ran out */
    struct table known;
    struct page *first;
    struct page *last;
};

/* Does nothing if the URL was added before. */
void frontier_add(struct frontier *frontier, struct slice url, const struct page *found_on);

/* Returns the next page, or NULL if none is left or `max_pages` have been taken. */
const struct page *frontier_take(struct frontier *frontier);

/* Takes the page that `from` redirects to, ahead of the queue and no deeper than `from`. Returns
 * NULL if that page was already taken, or would exceed `max_pages`. */
const struct page *frontier_redirect(struct frontier *frontier, struct slice url,
                                     const struct page *from);

/* Returns how many pages the crawl will visit if it finds no more. */
size_t frontier_total(const struct frontier *frontier);
void frontier_free(struct frontier *frontier);
