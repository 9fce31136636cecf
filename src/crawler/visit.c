/* Visits one page of a crawl: requests it until each variant is cached, follows its redirects, and
 * queues its links. */
#include "crawler/crawl.h"
#include "crawler/html.h"

#define MAX_HTML ((size_t)16 << 20)

struct visit {
    struct crawl *crawl;
    const struct page *page;
};

void crawl_fail(struct crawl *crawl, struct slice what, struct slice found_on, const char *why)
{
    if (warm_is_interrupted())
        return;
    progress_erase(&crawl->progress);
    crawl->progress.counts[WARM_FAILED]++;
    if (found_on.length > 0)
        print_error("%.*s (from %.*s): %s", SLICE_ARGS(what), SLICE_ARGS(found_on), why);
    else
        print_error("%.*s: %s", SLICE_ARGS(what), why);
}

static void fail_page(const struct visit *visit, const char *why)
{
    const struct page *found_on = visit->page->found_on;
    crawl_fail(visit->crawl, visit->page->url, found_on ? found_on->url : slice_of(""), why);
}

static struct fetched fetch_page(const struct visit *visit, struct fetch_params params)
{
    params.url = visit->page->url;
    struct fetched got = fetch(&visit->crawl->fetcher, &params);
    if (has_failed(&got))
        fail_page(visit, text_string(&got.problem));
    visit->crawl->is_abandoned |= got.is_unreachable;
    return got;
}

/* Fetches the page again. The result's `problem`, `location` and `body` are already freed. */
static struct fetched fetch_result_only(const struct visit *visit, const char *encoding,
                                        bool *failed)
{
    struct fetched got = fetch_page(visit, (struct fetch_params){.encoding = encoding});
    *failed = has_failed(&got);
    fetched_free(&got);
    return got;
}

/* Requests the page again if the first response does not prove that it is cached. A full cache
 * stores an object only on its second request. A body with no length is reported as stored before
 * the cache knows that it fits. */
static enum warm_outcome ensure_cached(const struct visit *visit, const char *encoding,
                                       struct fetched got)
{
    if (got.cache_result == RESULT_HIT)
        return WARM_ALREADY;
    bool failed = false;
    if (got.cache_result == RESULT_MISS)
        got = fetch_result_only(visit, encoding, &failed);
    if (!failed && got.cache_result == RESULT_STORED) {
        if (got.has_length)
            return WARM_STORED;
        got = fetch_result_only(visit, encoding, &failed);
    }
    if (failed)
        return WARM_FAILED;
    return got.cache_result == RESULT_HIT || got.cache_result == RESULT_REFRESHED
               ? WARM_STORED
               : WARM_UNCACHEABLE;
}

static enum warm_outcome ensure_variants_cached(const struct visit *visit,
                                                const struct fetched *first)
{
    enum warm_outcome worst = ensure_cached(visit, NULL, *first);
    if (!first->varies_by_encoding)
        return worst;
    ARRAY_EACH (encoding, visit->crawl->encodings) {
        if (worst >= WARM_UNCACHEABLE)
            break;
        bool failed;
        struct fetched got = fetch_result_only(visit, *encoding, &failed);
        enum warm_outcome outcome = failed ? WARM_FAILED : ensure_cached(visit, *encoding, got);
        worst = MAX(worst, outcome);
    }
    return worst;
}

static void add_url(struct slice link, void *context)
{
    const struct visit *visit = context;
    if (is_same_site(&visit->crawl->fetcher.listeners, visit->page->url, link))
        frontier_add(&visit->crawl->frontier, link, visit->page);
}

static const struct page *follow(const struct visit *visit, struct slice location)
{
    struct crawl *crawl = visit->crawl;
    if (is_same_site(&crawl->fetcher.listeners, visit->page->url, location))
        return frontier_redirect(&crawl->frontier, location, visit->page);
    if (visit->page->depth == 0) {
        progress_erase(&crawl->progress);
        print_error("%.*s redirects off the site, to %.*s; to warm that, give it with --url",
                    SLICE_ARGS(visit->page->url), SLICE_ARGS(location));
    }
    return NULL;
}

/* Returns the page that this one redirects to, if that page is still to be visited. */
static const struct page *visit_one(struct visit *visit, bool may_redirect)
{
    struct crawl *crawl = visit->crawl;
    bool wants_links = visit->page->depth < crawl->depth;
    struct fetched got =
        fetch_page(visit, (struct fetch_params){.keep = wants_links ? KEEP_HTML : KEEP_NOTHING,
                                                .max_body = MAX_HTML});
    const struct page *next = NULL;
    if (!has_failed(&got) && got.location.length > 0 && !may_redirect) {
        fail_page(visit, "it ends a chain of over 10 redirects; shorten that at the origin");
    } else if (!has_failed(&got)) {
        enum warm_outcome outcome = ensure_variants_cached(visit, &got);
        /* crawl_fail has already counted a failure. */
        crawl->progress.counts[outcome] += outcome != WARM_FAILED;
        if (got.location.length > 0)
            next = follow(visit, text_slice(&got.location));
        else if (!html_links(text_slice(&got.body), visit->page->url, add_url, visit))
            crawl->frontier.arena.failed = true;
    }
    fetched_free(&got);
    return next;
}

void crawl_visit(struct crawl *crawl, const struct page *page)
{
    for (int hops = 0; page && !crawl_has_stopped(crawl); hops++) {
        progress_draw(&crawl->progress, crawl->frontier.taken - 1,
                      frontier_total(&crawl->frontier));
        page = visit_one(&(struct visit){crawl, page}, hops < MAX_REDIRECTS);
    }
}
