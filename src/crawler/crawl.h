/* The state of one `cache warm` crawl, which the files of this directory share. Only the main
 * thread uses it. */
#pragma once

#include "crawler/fetch.h"
#include "crawler/frontier.h"
#include "crawler/progress.h"

#define MAX_REDIRECTS 10
#define MAX_ENCODINGS 8

struct crawl {
    unsigned depth;
    struct {
        const char *items[MAX_ENCODINGS];
        size_t count;
    } encodings;
    struct fetcher fetcher;
    struct frontier frontier;
    struct progress progress;
    bool is_abandoned;
};

/* In options.c. Returns false after printing which flag is wrong. */
bool crawl_read_options(struct crawl *crawl, const struct invocation *invocation);

/* In seeds.c. Fills the frontier from --url, --sitemap or stdin. */
void crawl_seed(struct crawl *crawl, const struct invocation *invocation);

/* In visit.c. Gets the page into the cache, and adds its links to the frontier. */
void crawl_visit(struct crawl *crawl, const struct page *page);

/* Prints why the URL or file `what` failed, and counts the failure. `found_on` may be empty. */
void crawl_fail(struct crawl *crawl, struct slice what, struct slice found_on, const char *why);

static inline bool crawl_has_stopped(const struct crawl *crawl)
{
    return crawl->is_abandoned || crawl->frontier.arena.failed || warm_is_interrupted();
}

static inline bool crawl_reads_stdin(const struct invocation *invocation)
{
    return !flag_value(invocation, "url") && !flag_value(invocation, "sitemap");
}
