/* Visits one page of a crawl: requests it until each variant is cached, follows its redirects,
 * queues its links, and indexes its text. */
#include "crawler/content.h"
#include "crawler/indexing.h"

#define MAX_PAGE_SIZE ((size_t)16 << 20)

struct visit {
    struct crawl *crawl;
    const struct page *page;
    struct fetched response; /* the one whose links and text count */
    enum page_state state;
};

void crawl_fail(struct crawl *crawl, struct slice what, struct slice found_on, const char *why)
{
    if (is_interrupted())
        return;
    progress_erase(&crawl->progress);
    crawl->progress.counts[WARM_FAILED]++;
    if (found_on.length > 0)
        print_error("%.*s (from %.*s): %s", SLICE_ARGS(what), SLICE_ARGS(found_on), why);
    else
        print_error("%.*s: %s", SLICE_ARGS(what), why);
}

void crawl_abandon(struct crawl *crawl, const char *why)
{
    progress_erase(&crawl->progress);
    print_error("%s", why);
    crawl->is_abandoned = true;
}

static struct slice url_of(const struct visit *visit)
{
    return text_slice(&visit->page->url);
}

static void worsen(struct visit *visit, enum page_state state)
{
    visit->state = MAX(visit->state, state);
}

static void fail_page(struct visit *visit, enum page_state state, const char *why)
{
    struct text found_on = frontier_referrer(&visit->crawl->frontier, visit->page);
    crawl_fail(visit->crawl, url_of(visit), text_slice(&found_on), why);
    text_free(&found_on);
    worsen(visit, state);
}

/* A starting point that is not found may mean that the whole site is amiss, so it counts as any
 * other failure. For a page that nothing links to any more, not being found is no failure at all.
 */
static struct fetched fetch_page(struct visit *visit, const char *encoding, unsigned keep)
{
    const struct page *page = visit->page;
    struct fetch_params params = {url_of(visit), encoding, keep, MAX_PAGE_SIZE};
    struct fetched got = fetch(&visit->crawl->fetcher, &params);
    if (has_failed(&got) && !(is_not_found(&got) && page->is_recheck))
        fail_page(visit, is_not_found(&got) && page->depth > 0 ? PAGE_NOT_FOUND : PAGE_FAILED,
                  text_string(&got.problem));
    visit->crawl->is_abandoned |= got.is_unreachable;
    return got;
}

/* Fetches the page again. The result's texts are already freed. */
static struct fetched fetch_result_only(struct visit *visit, const char *encoding, bool *failed)
{
    struct fetched got = fetch_page(visit, encoding, 0);
    *failed = has_failed(&got);
    fetched_free(&got);
    return got;
}

/* Requests the page again if the first response does not prove that it is cached. A full cache
 * stores an object only on its second request. A body with no length is reported as stored before
 * the cache knows that it fits. */
static enum warm_outcome ensure_cached(struct visit *visit, const char *encoding,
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

/* The cache may hold variants of different ages. The index gets the one for the first --encoding,
 * which by default is the one that browsers are served. */
static enum warm_outcome ensure_variant_cached(struct visit *visit, const char *encoding,
                                               bool is_first)
{
    bool is_indexed = is_first && visit->crawl->index && visit->response.has_body;
    struct fetched got = fetch_page(visit, encoding, is_indexed ? visit->response.kind : 0);
    enum warm_outcome outcome =
        has_failed(&got) ? WARM_FAILED : ensure_cached(visit, encoding, got);
    if (got.has_body) {
        fetched_free(&visit->response);
        visit->response = got;
    } else {
        fetched_free(&got);
    }
    return outcome;
}

static enum warm_outcome ensure_variants_cached(struct visit *visit)
{
    const struct crawl *crawl = visit->crawl;
    enum warm_outcome worst = ensure_cached(visit, NULL, visit->response);
    size_t count = visit->response.varies_by_encoding ? crawl->encodings.count : 0;
    for (size_t i = 0; i < count && worst < WARM_UNCACHEABLE; i++) {
        enum warm_outcome outcome = ensure_variant_cached(visit, crawl->encodings.items[i], i == 0);
        worst = MAX(worst, outcome);
    }
    return worst;
}

static void add_link(struct slice link, void *context)
{
    struct visit *visit = context;
    struct crawl *crawl = visit->crawl;
    if (visit->page->is_recheck || !is_same_site(&crawl->fetcher.listeners, url_of(visit), link))
        return;
    if (visit->page->depth < crawl->depth) {
        if (!frontier_add(&crawl->frontier, link, visit->page))
            worsen(visit, PAGE_OVERFLOWED);
    } else if (visit->state == PAGE_DONE && !frontier_has(&crawl->frontier, link)) {
        crawl->has_deeper_links = true;
        worsen(visit, PAGE_MAY_HIDE_OTHERS);
    }
}

static void read_page(struct visit *visit)
{
    struct crawl *crawl = visit->crawl;
    struct link_finder links = {.page_url = url_of(visit), .on_link = add_link, .context = visit};
    struct page_text text = {0};
    enum html_status status = content_read(&visit->response, &links, crawl->index ? &text : NULL);
    if (status == HTML_NO_MEMORY) {
        worsen(visit, PAGE_FAILED);
        crawl_abandon(crawl, "out of memory");
    } else if (crawl->index) {
        indexing_put(crawl, visit->page, &text);
    }
    if (status == HTML_PARTIAL || (visit->response.is_truncated && crawl->index)) {
        worsen(visit, PAGE_MAY_HIDE_OTHERS);
        progress_erase(&crawl->progress);
        print_error("%.*s: only a part of it was read, since %s", SLICE_ARGS(url_of(visit)),
                    visit->response.is_truncated ? "it is over 16 MiB"
                                                 : "its markup is too deep or too odd");
    }
    page_text_free(&text);
    link_finder_free(&links);
}

/* A temporary redirect may be how the origin says that it is down, so indexing_finish judges it.
 * A starting point that has stopped being a page proves nothing about the pages behind it. */
static void drop_page(struct visit *visit)
{
    unsigned status = visit->response.status;
    if (!visit->crawl->index)
        return;
    if (status / 100 == 3 && status != 301 && status != 308)
        worsen(visit, PAGE_MOVED_FOR_NOW);
    else if (indexing_drop(visit->crawl, url_of(visit)) && visit->page->depth == 0)
        worsen(visit, PAGE_MAY_HIDE_OTHERS);
}

static bool should_follow_redirect(const struct visit *visit)
{
    struct crawl *crawl = visit->crawl;
    struct slice location = text_slice(&visit->response.location);
    if (location.length == 0 || has_failed(&visit->response) || visit->page->is_recheck)
        return false;
    if (is_same_site(&crawl->fetcher.listeners, url_of(visit), location))
        return true;
    if (visit->page->depth == 0) {
        progress_erase(&crawl->progress);
        print_error("%.*s redirects off the site, to %.*s; to warm that, give it with --url",
                    SLICE_ARGS(url_of(visit)), SLICE_ARGS(location));
    }
    return false;
}

static unsigned kinds_to_read(const struct crawl *crawl, const struct page *page)
{
    if (crawl->index)
        return KIND_HTML | KIND_PLAIN_TEXT;
    return page->depth < crawl->depth ? KIND_HTML : 0;
}

/* Returns whether it has replaced `page` with the target of a redirect, which is to be visited. */
static bool visit_one(struct crawl *crawl, struct page *page, bool may_redirect)
{
    struct visit visit = {crawl, page, .state = PAGE_DONE};
    struct fetched *response = &visit.response;
    *response = fetch_page(&visit, NULL, kinds_to_read(crawl, page));
    bool is_answered = !has_failed(response);
    crawl->read_from_origin +=
        is_answered && response->has_body && response->cache_result != RESULT_HIT;
    if (is_answered && response->location.length > 0 && !may_redirect) {
        fail_page(&visit, PAGE_FAILED,
                  "it ends a chain of over 10 redirects; shorten that at the origin");
    } else if (is_answered) {
        enum warm_outcome outcome = ensure_variants_cached(&visit);
        /* crawl_fail has already counted a failure. */
        crawl->progress.counts[outcome] += outcome != WARM_FAILED;
    }

    /* A stale copy counts as a failure, but it is what clients are served, so it is indexed. */
    if (response->has_body && (is_answered || crawl->index))
        read_page(&visit);
    else if (is_answered || is_not_found(response))
        drop_page(&visit);
    frontier_finish(&crawl->frontier, page, visit.state);
    bool has_moved = may_redirect && should_follow_redirect(&visit) &&
                     frontier_redirect(&crawl->frontier, text_slice(&response->location), page);
    fetched_free(response);
    return has_moved;
}

/* Only a damaged index can give a URL that is not its own resolution. */
static bool is_sound(struct slice url)
{
    struct text resolved = {0};
    bool ok = url_resolve(slice_of(""), url, &resolved) && slice_equal(text_slice(&resolved), url);
    text_free(&resolved);
    return ok;
}

void crawl_visit(struct crawl *crawl, struct page *page)
{
    if (!is_sound(text_slice(&page->url))) {
        crawl_abandon(crawl, "the crawl's queue is damaged; remove the index, and crawl again");
        return;
    }
    bool has_moved = true;
    for (int hops = 0; has_moved && !crawl_has_stopped(crawl); hops++) {
        progress_draw(&crawl->progress, crawl->frontier.taken - 1,
                      frontier_total(&crawl->frontier));
        has_moved = visit_one(crawl, page, hops < MAX_REDIRECTS);
    }
}
