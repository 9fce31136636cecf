/* Collects a crawl's starting URLs from --url, from stdin, and from sitemaps in files or on the
 * site. */
#include <errno.h>

#include "base/file.h"
#include "base/utf8.h"
#include "crawler/crawl.h"
#include "crawler/sitemap.h"

/* The most sitemaps that sitemaps.org allows in one index. */
#define MAX_SITEMAPS 50000

#define TOO_LARGE "it is over 50 MiB; split it, under an index"

struct seeding {
    struct crawl *crawl;
    struct frontier sitemaps;
    struct text url;

    /* These three fields describe the sitemap or list that is being read. */
    struct slice source;
    bool is_from_a_site;
    size_t offsite_urls;
};

/* A URL with a tab, or in another encoding than UTF-8, would resolve to the wrong page. */
static bool read_url(struct seeding *seeding, struct slice typed)
{
    const char *problem = NULL;
    if (!utf8_is_valid(typed))
        problem = "it is not UTF-8; save the file as UTF-8";
    else if (memchr(typed.data, '\t', typed.length))
        problem = "it has a tab; keep only the column of URLs";
    else if (!url_resolve(slice_of(""), typed, &seeding->url))
        problem = "it is not a whole URL; write it as http://example.com/a";
    typed.length = MIN(typed.length, 200);
    if (problem)
        crawl_fail(seeding->crawl, typed, seeding->source, problem);
    return !problem;
}

static void add_entry(enum sitemap_entry kind, struct slice location, void *context)
{
    struct seeding *seeding = context;
    struct crawl *crawl = seeding->crawl;
    if (!read_url(seeding, location))
        return;
    struct slice url = text_slice(&seeding->url);
    /* One site must not steer the crawl to the daemon's other hosts. */
    if (seeding->is_from_a_site &&
        !slice_equal(url_parts(url).host, url_parts(seeding->source).host))
        seeding->offsite_urls++;
    else
        frontier_add(kind == SITEMAP_PAGE ? &crawl->frontier : &seeding->sitemaps, url, NULL);
}

static void add_line(struct slice line, void *context)
{
    if (line.data[0] != '#')
        add_entry(SITEMAP_PAGE, line, context);
}

static void read_sitemap(struct seeding *seeding, struct slice source, struct slice bytes)
{
    seeding->source = source;
    seeding->offsite_urls = 0;
    const char *problem = sitemap_read(bytes, add_entry, seeding);
    if (!problem && seeding->offsite_urls > 0)
        problem = "its URLs on other hosts were left out; to warm them, give it as a file";
    if (problem)
        crawl_fail(seeding->crawl, source, slice_of(""), problem);
}

static void read_sitemap_file(struct seeding *seeding, const char *path)
{
    struct text bytes = {0};
    if (file_read(path, MAX_SITEMAP_SIZE, &bytes))
        read_sitemap(seeding, slice_of(path), text_slice(&bytes));
    else
        crawl_fail(seeding->crawl, slice_of(path), slice_of(""),
                   errno == EFBIG    ? TOO_LARGE
                   : errno == ENOENT ? "there is no such file; give a path, or a whole URL"
                                     : strerror(errno));
    text_free(&bytes);
}

/* Fetches and reads one sitemap. Returns the sitemap that it redirects to, or NULL. */
static const struct page *fetch_sitemap(struct seeding *seeding, const struct page *sitemap,
                                        bool may_move)
{
    struct crawl *crawl = seeding->crawl;
    struct fetch_params params = {
        .url = sitemap->url, .keep = KEEP_ANYTHING, .max_body = MAX_SITEMAP_SIZE};
    struct fetched got = fetch(&crawl->fetcher, &params);
    struct slice location = text_slice(&got.location);
    const struct page *next = NULL;
    const char *problem = NULL;
    if (has_failed(&got) || got.is_truncated)
        problem = got.is_truncated ? TOO_LARGE : text_string(&got.problem);
    else if (location.length == 0)
        read_sitemap(seeding, sitemap->url, text_slice(&got.body));
    else if (may_move && is_same_site(&crawl->fetcher.listeners, sitemap->url, location))
        next = frontier_redirect(&seeding->sitemaps, location, sitemap);
    else
        problem = "it redirects off the site, or too often; give the URL where it ends up";
    if (problem)
        crawl_fail(crawl, sitemap->url, slice_of(""), problem);
    crawl->is_abandoned |= got.is_unreachable;
    fetched_free(&got);
    return next;
}

static void fetch_sitemaps(struct seeding *seeding)
{
    struct crawl *crawl = seeding->crawl;
    seeding->is_from_a_site = true;
    for (const struct page *sitemap; !crawl_has_stopped(crawl) && !crawl->frontier.has_overflowed &&
                                     (sitemap = frontier_take(&seeding->sitemaps));) {
        progress_draw(&crawl->progress, 0, frontier_total(&crawl->frontier));
        for (int hops = 0; sitemap; hops++)
            sitemap = fetch_sitemap(seeding, sitemap, hops < MAX_REDIRECTS);
    }
    if (seeding->sitemaps.has_overflowed)
        crawl_fail(crawl, slice_of("sitemaps"), slice_of(""),
                   "there are over 50,000; warm them in parts");
    crawl->frontier.arena.failed |= seeding->sitemaps.arena.failed;
}

static void read_flag(struct seeding *seeding, const struct given_flag *given)
{
    bool is_sitemap = strcmp(given->flag->name, "sitemap") == 0;
    seeding->source = slice_of("");
    if (is_sitemap && !strstr(given->value, "://"))
        read_sitemap_file(seeding, given->value);
    else if (is_sitemap || strcmp(given->flag->name, "url") == 0)
        add_entry(is_sitemap ? SITEMAP_NESTED : SITEMAP_PAGE, slice_of(given->value), seeding);
}

void crawl_seed(struct crawl *crawl, const struct invocation *invocation)
{
    struct seeding seeding = {crawl, .sitemaps.max_pages = MAX_SITEMAPS, .source = SLICE("stdin")};
    const char *problem =
        crawl_reads_stdin(invocation) ? file_read_lines(stdin, add_line, &seeding) : NULL;
    if (problem)
        crawl_fail(crawl, seeding.source, slice_of(""), problem);
    ARRAY_EACH (given, invocation->flags)
        read_flag(&seeding, given);
    /* Signals are caught only after stdin is read, so that Ctrl-C can still end a wait for
     * input. */
    warm_catch_signals();
    fetch_sitemaps(&seeding);
    frontier_free(&seeding.sitemaps);
    text_free(&seeding.url);
}
