#include "crawler/warm.h"

#include <stdio.h>
#include <unistd.h>

#include "crawler/indexing.h"

static void report_limits(const struct crawl *crawl, const struct invocation *invocation)
{
    if (crawl->frontier.has_overflowed)
        print_error("stopped after %zu URLs; raise --max-pages for the rest", crawl->max_pages);
    if (crawl->has_deeper_links && !flag_value(invocation, "depth"))
        print_error("links more than %u steps from the start were left out of the index; raise "
                    "--depth for the rest",
                    crawl->depth);
}

/* A crawl that was resumed may have had nothing left to do. */
static enum exit_status judge_outcomes(const struct crawl *crawl)
{
    const size_t *counts = crawl->progress.counts;
    size_t cached = counts[WARM_STORED] + counts[WARM_ALREADY];
    if (counts[WARM_FAILED] > 0)
        return EXIT_FAILED;
    if (crawl->frontier.taken == 0)
        return fail("found no URL to warm; give some with --url, in a sitemap or on stdin");
    if (cached + crawl->indexed + crawl->dropped > 0 || crawl->is_resumed)
        return EXIT_DONE;
    if (crawl->index)
        return fail("nothing could be cached or indexed; start from a page of HTML or plain text");
    return fail("nothing could be cached; see that the URLs' route has 'cache: %s', and that "
                "the origin's Cache-Control or the route's ttl allows it",
                crawl->fetcher.cache);
}

static enum exit_status report_result(struct crawl *crawl, const struct invocation *invocation)
{
    const struct database *database = &crawl->frontier.database;
    progress_erase(&crawl->progress);
    if (crawl->index)
        printf("%zu indexed, %zu dropped from the index\n", crawl->indexed, crawl->dropped);
    progress_summarise(&crawl->progress);
    fflush(stdout);
    if (database_has_failed(database))
        return fail("cannot keep the crawl's queue in %s: %s",
                    database->is_temporary ? "a temporary file (see TMPDIR)" : crawl->index_path,
                    text_string(&database->error));
    if (crawl_has_stopped(crawl))
        return fail("stopped early; run it again to warm the rest");
    report_limits(crawl, invocation);
    return judge_outcomes(crawl);
}

static void visit_queued(struct crawl *crawl)
{
    struct page page = {0};
    while (!crawl_has_stopped(crawl) && frontier_take(&crawl->frontier, &page)) {
        crawl_visit(crawl, &page);
        if (crawl->index)
            indexing_save(crawl);
    }
    text_free(&page.url);
}

static void crawl_and_index(struct crawl *crawl, const struct invocation *invocation)
{
    indexing_start(crawl, invocation);
    visit_queued(crawl);
    if (!crawl->frontier.has_overflowed) {
        indexing_sweep(crawl);
        visit_queued(crawl);
    }
    indexing_finish(crawl);
}

static enum exit_status run_crawl(struct crawl *crawl, const struct invocation *invocation)
{
    if (!fetcher_init(&crawl->fetcher))
        return fail("cannot set up libcurl, which must be 7.85 or later");
    if (crawl->index_path && !(crawl->index = index_open_to_write(crawl->index_path)))
        return EXIT_FAILED;
    frontier_open_temporary(&crawl->frontier, crawl->max_pages);
    crawl_seed(crawl, invocation);
    if (!crawl->index)
        visit_queued(crawl);
    else if (crawl->frontier.known > 0 && !crawl_has_stopped(crawl))
        crawl_and_index(crawl, invocation);
    return report_result(crawl, invocation);
}

enum exit_status warm(const struct invocation *invocation)
{
    struct crawl crawl = {0};
    if (!crawl_read_options(&crawl, invocation))
        return EXIT_USAGE;
    if (crawl_reads_stdin(invocation) && isatty(STDIN_FILENO))
        return usage_error(invocation->command,
                           "say where to start: --url, --sitemap or URLs on stdin");
    enum exit_status status =
        warm_listeners_find(&crawl.fetcher.listeners, invocation, crawl.fetcher.cache);
    if (status == EXIT_DONE)
        status = run_crawl(&crawl, invocation);
    fetcher_free(&crawl.fetcher);
    frontier_close(&crawl.frontier);
    index_close(crawl.index);
    return status;
}
