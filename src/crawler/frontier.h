/* The crawl's queue, and the set of the URLs that it has seen. It gives out each URL once,
 * breadth-first. Both are one table of SQLite, so memory does not grow with the site. Only one
 * thread may use it. */
#pragma once

#include "crawler/database.h"

/* An index stores these numbers. */
enum page_state {
    PAGE_QUEUED = 0,
    PAGE_DONE = 1,
    PAGE_MAY_HIDE_OTHERS = 2, /* it may lead to pages that the crawl has not seen */
    PAGE_OVERFLOWED = 3,      /* `max_pages` kept some of its links out */
    PAGE_NOT_FOUND = 4,
    PAGE_FAILED = 5,
    PAGE_MOVED_FOR_NOW = 6, /* it answered with a temporary redirect */
};

struct page {
    int64_t id;
    struct text url;
    unsigned depth;
    int64_t found_on; /* the id of a page, or 0 for a starting point */
    bool is_recheck;  /* nothing led to it; an earlier crawl indexed it */
};

struct frontier {
    struct database database;
    size_t max_pages;
    size_t known;
    size_t taken;
    bool has_overflowed; /* `max_pages` kept a URL out */
};

/* These two start from a zeroed frontier. A failure of any function here is left in `database`. */
void frontier_open_temporary(struct frontier *frontier, size_t max_pages);
void frontier_open(struct frontier *frontier, sqlite3 *handle, size_t max_pages);
void frontier_close(struct frontier *frontier);

/* Goes on from what the table holds. Pages that failed or were moved for now are queued again, and
 * so are those with links that now fit within `max_pages`. */
void frontier_resume(struct frontier *frontier);
void frontier_clear(struct frontier *frontier);

/* Does nothing if the URL was added before. Returns false if `max_pages` kept the URL out. */
bool frontier_add(struct frontier *frontier, struct slice url, const struct page *found_on);
void frontier_add_recheck(struct frontier *frontier, struct slice url, unsigned depth);

/* Whether the URL was added, other than as a recheck. */
bool frontier_has(struct frontier *frontier, struct slice url);

/* Replaces `page` with the next one. Returns false if none is left or `max_pages` have been taken.
 * A page stays queued until frontier_finish, so a crawl that is killed takes it again. */
bool frontier_take(struct frontier *frontier, struct page *page);
void frontier_finish(struct frontier *frontier, const struct page *page, enum page_state state);

/* Replaces `page`, which is finished, with the page at `url`, taken ahead of the queue and no
 * deeper than `page`. Returns false if that page was already taken, or would exceed `max_pages`. */
bool frontier_redirect(struct frontier *frontier, struct slice url, struct page *page);

/* Returns the URL of the page that led to this one, or an empty text. The caller frees it. */
struct text frontier_referrer(struct frontier *frontier, const struct page *page);

/* Whether every page was either read with all its links, or not found. */
bool frontier_is_exhaustive(struct frontier *frontier);

/* Returns how many pages the crawl will visit if it finds no more. */
size_t frontier_total(const struct frontier *frontier);
