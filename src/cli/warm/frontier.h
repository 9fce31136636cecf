/* The URLs of a crawl, each given out once, in the order in which they were found. One thread. */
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

/* Zeroed but for `most`, it is empty. */
struct frontier {
    size_t max_pages;
    size_t taken;
    bool has_overflowed; /* some URL was left out for `most` */
    struct arena arena;  /* has failed if memory ran out */
    struct table known;
    struct page *first;
    struct page *last;
};

/* Does nothing for a URL that it has seen. */
void frontier_add(struct frontier *frontier, struct slice url, const struct page *found_on);

/* NULL at the end. */
const struct page *frontier_take(struct frontier *frontier);

/* Takes where `from` redirects to, out of turn and at the same depth. NULL if it has been taken, or
 * is one too many. */
const struct page *frontier_redirect(struct frontier *frontier, struct slice url,
                                     const struct page *from);

/* How many it will have given out in the end, as far as is known. */
size_t frontier_total(const struct frontier *frontier);
void frontier_free(struct frontier *frontier);
