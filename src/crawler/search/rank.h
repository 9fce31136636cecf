/* Finds the pages that have any phrase of a query, and puts them in order: those with more of the
 * phrases first, and then by BM25. */
#pragma once

#include "crawler/search/index.h"
#include "crawler/search/query.h"

struct hit {
    int64_t id;
    uint32_t phrases; /* bit N is set if the page has the query's phrase N */
    float score;
};

struct ranking {
    size_t indexed; /* pages in the index */
    size_t with_all;
    size_t with_some;          /* but not all */
    ARRAY_OF(struct hit) best; /* the caller frees the items */
};

/* Counts every hit, but keeps only the best `most`. Prints any failure. */
bool rank_pages(struct index *index, const struct query *query, size_t most,
                struct ranking *ranking);

/* Reads a hit's URL, and its text unless `page` is NULL. Prints any failure. */
bool rank_read_page(struct index *index, const struct hit *hit, struct text *url,
                    struct page_text *page);
