/* The state of one `cache warm` crawl, which the files of this directory share. Only the main
 * thread uses it. */
#pragma once

#include "crawler/fetch.h"
#include "crawler/frontier.h"
#include "crawler/interrupt.h"
#include "crawler/progress.h"
#include "crawler/search/index.h"

#define MAX_REDIRECTS 10
#define MAX_ENCODINGS 8

struct crawl {
    unsigned depth;
    size_t max_pages;
    struct {
        const char *items[MAX_ENCODINGS];
        size_t count;
    } encodings;
    struct fetcher fetcher;
    struct frontier frontier;
    struct progress progress;
    bool is_abandoned; /* the reason has been printed */

    /* A hash of the starting points, in any order. A sitemap counts by its name. */
    uint64_t seeds_hash;
    bool may_lack_seeds; /* an earlier crawl with this hash may have started from more URLs */
    bool has_deeper_links;

    /* The rest is for --index. */
    const char *index_path;
    struct index *index;
    bool is_index_sound; /* no write to it has failed */
    bool is_resumed;
    nanos began_at;
    nanos committed_at;
    size_t indexed;
    size_t read_from_origin; /* the pages that were not answered from the cache */
    size_t dropped;
};

/* In options.c. Returns false after printing which flag is wrong. */
bool crawl_read_options(struct crawl *crawl, const struct invocation *invocation);

/* In seeds.c. Fills the frontier from --url, --sitemap or stdin. */
void crawl_seed(struct crawl *crawl, const struct invocation *invocation);

/* In visit.c. Gets the page into the cache and the index, and adds its links to the frontier. */
void crawl_visit(struct crawl *crawl, struct page *page);

/* Prints why the URL or file `what` failed, and counts the failure. `found_on` may be empty. */
void crawl_fail(struct crawl *crawl, struct slice what, struct slice found_on, const char *why);

/* Prints the reason, and stops the crawl. */
void crawl_abandon(struct crawl *crawl, const char *why);

static inline bool crawl_has_stopped(const struct crawl *crawl)
{
    return crawl->is_abandoned || database_has_failed(&crawl->frontier.database) ||
           is_interrupted();
}

static inline bool crawl_reads_stdin(const struct invocation *invocation)
{
    return !flag_value(invocation, "url") && !flag_value(invocation, "sitemap");
}
