/* Collects a crawl's starting URLs from --url, from stdin, and from sitemaps in files or on the
 * site. */
#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/hash.h"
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

/* Adds what the operator gave, as opposed to what a sitemap lists. */
static void add_given(struct seeding *seeding, enum sitemap_entry kind, struct slice location)
{
    add_entry(kind, location, seeding);
    seeding->crawl->seeds_hash += hash_seeded(text_slice(&seeding->url), kind);
}

static void add_line(struct slice line, void *context)
{
    if (line.data[0] != '#')
        add_given(context, SITEMAP_PAGE, line);
}

static void read_sitemap(struct seeding *seeding, struct slice source, struct text *bytes)
{
    struct text problem = {0};
    seeding->source = source;
    seeding->offsite_urls = 0;
    if (!sitemap_read(bytes, add_entry, seeding, &problem))
        crawl_fail(seeding->crawl, source, slice_of(""), text_string(&problem));
    else if (seeding->offsite_urls > 0)
        crawl_fail(seeding->crawl, source, slice_of(""),
                   "its URLs on other hosts were left out; to warm them, give it as a file");
    text_free(&problem);
}

/* A file may list a whole site one day, and only a few of its pages the next. */
static void read_sitemap_file(struct seeding *seeding, const char *path)
{
    char whole_path[PATH_MAX];
    seeding->crawl->seeds_hash +=
        hash_bytes(slice_of(realpath(path, whole_path) ? whole_path : path));
    seeding->crawl->may_lack_seeds = true;
    struct text bytes = {0};
    if (file_read(path, MAX_SITEMAP_SIZE, &bytes))
        read_sitemap(seeding, slice_of(path), &bytes);
    else
        crawl_fail(seeding->crawl, slice_of(path), slice_of(""),
                   errno == EFBIG    ? TOO_LARGE
                   : errno == ENOENT ? "there is no such file; give a path, or a whole URL"
                                     : strerror(errno));
    text_free(&bytes);
}

/* Fetches and reads one sitemap. Returns whether it has replaced `sitemap` with the target of a
 * redirect. */
static bool fetch_sitemap(struct seeding *seeding, struct page *sitemap, bool may_move)
{
    struct crawl *crawl = seeding->crawl;
    struct slice url = text_slice(&sitemap->url);
    struct fetch_params params = {.url = url, .keep = KIND_ANY, .max_body = MAX_SITEMAP_SIZE};
    struct fetched got = fetch(&crawl->fetcher, &params);
    frontier_finish(&seeding->sitemaps, sitemap, PAGE_DONE);
    struct slice location = text_slice(&got.location);
    bool has_moved = false;
    const char *problem = NULL;
    if (has_failed(&got) || got.is_truncated)
        problem = got.is_truncated ? TOO_LARGE : text_string(&got.problem);
    else if (location.length == 0)
        read_sitemap(seeding, url, &got.body);
    else if (may_move && is_same_site(&crawl->fetcher.listeners, url, location))
        has_moved = frontier_redirect(&seeding->sitemaps, location, sitemap);
    else
        problem = "it redirects off the site, or too often; give the URL where it ends up";
    if (problem)
        crawl_fail(crawl, url, slice_of(""), problem);
    crawl->is_abandoned |= got.is_unreachable;
    fetched_free(&got);
    return has_moved;
}

static void fetch_sitemaps(struct seeding *seeding)
{
    struct crawl *crawl = seeding->crawl;
    struct page sitemap = {0};
    seeding->is_from_a_site = true;
    while (!crawl_has_stopped(crawl) && !crawl->frontier.has_overflowed &&
           frontier_take(&seeding->sitemaps, &sitemap)) {
        progress_draw(&crawl->progress, 0, frontier_total(&crawl->frontier));
        for (int hops = 0; fetch_sitemap(seeding, &sitemap, hops < MAX_REDIRECTS); hops++)
            continue;
    }
    text_free(&sitemap.url);
    if (seeding->sitemaps.has_overflowed)
        crawl_fail(crawl, slice_of("sitemaps"), slice_of(""),
                   "there are over 50,000; warm them in parts");
    if (database_has_failed(&seeding->sitemaps.database))
        crawl_abandon(crawl, text_string(&seeding->sitemaps.database.error));
}

static void read_flag(struct seeding *seeding, const struct given_flag *given)
{
    bool is_sitemap = strcmp(given->flag->name, "sitemap") == 0;
    seeding->source = slice_of("");
    if (is_sitemap && !strstr(given->value, "://"))
        read_sitemap_file(seeding, given->value);
    else if (is_sitemap || strcmp(given->flag->name, "url") == 0)
        add_given(seeding, is_sitemap ? SITEMAP_NESTED : SITEMAP_PAGE, slice_of(given->value));
}

void crawl_seed(struct crawl *crawl, const struct invocation *invocation)
{
    struct seeding seeding = {crawl, .source = SLICE("stdin")};
    frontier_open_temporary(&seeding.sitemaps, MAX_SITEMAPS);
    const char *problem =
        crawl_reads_stdin(invocation) ? file_read_lines(stdin, add_line, &seeding) : NULL;
    if (problem)
        crawl_fail(crawl, seeding.source, slice_of(""), problem);
    ARRAY_EACH (given, invocation->flags)
        read_flag(&seeding, given);
    /* Signals are caught only after stdin is read, so that Ctrl-C can still end a wait for
     * input. */
    catch_interrupts();
    fetch_sitemaps(&seeding);
    crawl->may_lack_seeds |= crawl->progress.counts[WARM_FAILED] > 0;
    frontier_close(&seeding.sitemaps);
    text_free(&seeding.url);
}
