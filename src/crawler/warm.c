#include "crawler/warm.h"

#include <stdio.h>
#include <unistd.h>

#include "crawler/crawl.h"

static enum exit_status report_result(struct crawl *crawl)
{
    const size_t *counts = crawl->progress.counts;
    progress_summarise(&crawl->progress);
    fflush(stdout);
    if (crawl->frontier.arena.failed)
        return fail("out of memory; lower --max-pages");
    if (crawl_has_stopped(crawl))
        return fail("stopped early; run it again to warm the rest");
    if (crawl->frontier.has_overflowed)
        print_error("stopped after %zu URLs; raise --max-pages for the rest",
                    crawl->frontier.max_pages);
    if (counts[WARM_FAILED] > 0)
        return EXIT_FAILED;
    if (crawl->frontier.taken == 0)
        return fail("found no URL to warm; give some with --url, in a sitemap or on stdin");
    if (counts[WARM_STORED] + counts[WARM_ALREADY] == 0)
        return fail("nothing could be cached; see that the URLs' route has 'cache: %s', and that "
                    "the origin's Cache-Control or the route's ttl allows it",
                    crawl->fetcher.cache);
    return EXIT_DONE;
}

static enum exit_status run_crawl(struct crawl *crawl, const struct invocation *invocation)
{
    if (!warm_conn_init(&crawl->fetcher.conn))
        return fail("out of memory or file descriptors; raise the limits of this shell");
    crawl_seed(crawl, invocation);
    for (const struct page *page;
         !crawl_has_stopped(crawl) && (page = frontier_take(&crawl->frontier));)
        crawl_visit(crawl, page);
    return report_result(crawl);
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
    frontier_free(&crawl.frontier);
    return status;
}
