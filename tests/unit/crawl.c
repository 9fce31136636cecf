#include <stdlib.h>
#include <zlib.h>

#include "base/random.h"
#include "crawler/cache_result.h"
#include "crawler/frontier.h"
#include "crawler/html.h"
#include "crawler/links.h"
#include "crawler/sitemap.h"
#include "http/h1/parse.h"
#include "http/url.h"
#include "unit.h"

#define BASE "http://a/b/c/d;p?q"

static const char *const references[][2] = {
    /* RFC 3986, 5.4 */
    {"g:h", NULL},
    {"g", "http://a/b/c/g"},
    {"./g", "http://a/b/c/g"},
    {"g/", "http://a/b/c/g/"},
    {"/g", "http://a/g"},
    {"//g", "http://g/"},
    {"?y", "http://a/b/c/d;p?y"},
    {"g?y#s", "http://a/b/c/g?y"},
    {"#s", BASE},
    {";x", "http://a/b/c/;x"},
    {"", BASE},
    {".", "http://a/b/c/"},
    {"..", "http://a/b/"},
    {"../g", "http://a/b/g"},
    {"../..", "http://a/"},
    {"../../../../g", "http://a/g"},
    {"/./g", "http://a/g"},
    {"/../g", "http://a/g"},
    {"g.", "http://a/b/c/g."},
    {"..g", "http://a/b/c/..g"},
    {"./g/.", "http://a/b/c/g/"},
    {"g;x=1/../y", "http://a/b/c/y"},
    {"g?y/../x", "http://a/b/c/g?y/../x"},
    {"g#s/../x", "http://a/b/c/g"},
    {"http:g", "http://a/b/c/g"},
    /* As browsers spell them */
    {"?", "http://a/b/c/d;p?"},
    {"/x//../y//...", "http://a/x/y//..."},
    {"%2E%2e/g", "http://a/b/g"},
    {"HTTPS://Example.COM:443?A", "https://example.com/?A"},
    {"//h:/", "http://h/"},
    {"//[::1]:0443", "http://[::1]:443/"},
    {" \n/a b\r\n/\xc3\xa9%2f?'\\ ", "http://a/a%20b/%C3%A9%2f?%27\\"},
    {"\\\\other\\x", "http://other/x"},
    {"https:g", NULL},
    {"mailto:a@b", NULL},
    {"java\nscript:x", NULL},
    {"//a@b/", NULL},
    {"//a:80@b/", NULL},
    {"//a b/", NULL},
    {"//a:0/", NULL},
    {"//a:65536/", NULL},
    {"//[::1/", NULL},
    {"///x", NULL},
};

TEST_EACH(a_reference_is_resolved_to_one_spelling, references)
{
    struct text url = {0};
    bool ok = url_resolve(slice_of(BASE), slice_of(references[_i][0]), &url);
    ck_assert_pstr_eq(ok ? text_string(&url) : NULL, references[_i][1]);
    text_free(&url);
}

static const char *const as_written[][3] = {
    {BASE, "./g/../h?'y'#s", "http://a/b/c/h?'y'"},
    {BASE, "%2e%2e/{g}\\", "http://a/b/c/%2e%2e/{g}\\"},
    {BASE, "//A:80", "http://a/"},
    {"http://a/b/../c/./d", "g", "http://a/c/g"},
};

TEST_EACH(a_reference_can_be_resolved_with_no_character_changed, as_written)
{
    struct text url = {0};
    ck_assert(
        url_resolve_as_written(slice_of(as_written[_i][0]), slice_of(as_written[_i][1]), &url));
    ck_assert_str_eq(text_string(&url), as_written[_i][2]);
    text_free(&url);
}

TEST(a_url_must_be_whole_without_a_base_and_not_too_long)
{
    struct text url = {0};
    struct text huge = {0};
    ck_assert(!url_resolve(slice_of(""), slice_of("/a"), &url));
    ck_assert(!url_resolve(slice_of(""), slice_of("//a/"), &url));
    text_add_repeated(&huge, '"', MAX_URL_LENGTH / 2);
    ck_assert(!url_resolve(slice_of(BASE), text_slice(&huge), &url));
    text_free(&url);
    text_free(&huge);
}

TEST(a_url_has_parts)
{
    struct url url = url_parts(slice_of("https://[::1]:8443/a?b"));
    ck_assert(url.is_secure && url.port == 8443);
    ASSERT_SLICE(url.authority, "[::1]:8443");
    ASSERT_SLICE(url.host, "[::1]");
    ASSERT_SLICE(url.target, "/a?b");
    ck_assert_uint_eq(url_parts(slice_of(BASE)).port, 80);
}

static void find_in_piece(const GumboNode *root, void *finder)
{
    links_find(finder, root);
}

static enum html_status find_links(struct slice html, const char *url,
                                   void (*on_link)(struct slice link, void *context), void *context)
{
    struct link_finder finder = {slice_of(url), on_link, .context = context};
    enum html_status status = html_parse(html, find_in_piece, &finder);
    HOLDS(!finder.failed);
    link_finder_free(&finder);
    return status;
}

static void note_link(struct slice link, void *found)
{
    size_t skipped = slice_starts_with(link, "http://h/") ? strlen("http://h/") : 0;
    text_printf(found, "[%.*s]", SLICE_ARGS(slice_from(link, skipped)));
}

static const char *const pages[][2] = {
    {"<A HREF=a><a href='b'><a\nhref = \"c\"/><a href=d/>", "[a][b][c][d/]"},
    {"<link href=a><script src=b></script><img src=c><source src=d><video poster=e>",
     "[a][b][c][d][e]"},
    {"<a href=a href=b><a data-href=c><p href=d><a href><a href=' '>", "[a]"},
    {"<a title='> <a href=x>' href=a>", "[a]"},
    {"<a href='a?b&amp;c#d'><a href=mailto:x><img src='data:,x'>", "[a?b&c]"},
    {"<img srcset='a 1x,b,c 2x, d,, e (x, y) 3w,f'>", "[a][b,c][d][e][f]"},
    {"<a href=a><base target=x><base href=/s/><base href=/t/><a href=b>", "[s/a][s/b]"},
    {"<base href=ftp://f/><a href=a><a href=http://h/b>", "[b]"},
    {"<base href=//o/><a href=a>", "[http://o/a]"},
    {"<!-- <a href=x> -- > <base href=/x/> ---><a href=a>", "[a]"},
    {"<!--><a href=a><!---><a href=b><!-- --!><a href=c><!-- <a href=x>", "[a][b][c]"},
    {"<script>'<a href=x></scripty><a href=x>'</SCRIPT ><a href=a>", "[a]"},
    {"<script><!-- <script></script><a href=x> --></script><a href=a>", "[a]"},
    {"<script><!-- </script><a href=a><script/><a href=x>", "[a]"},
    {"<style><a href=x></style><title><a href=x></title><textarea><a href=x>", ""},
    {"<svg><title/><![CDATA[> <a href=x>]]></svg><a href=a><title/><a href=x>", "[a]"},
    {"<!DOCTYPE html><?x?></p title='<a href=x>'>1 < 2 <<a href=a>", "[a]"},
    {"<noscript><img src=a></noscript><plaintext><a href=x>", "[a]"},
    {"<a rel='me NoFollow' href=x><link rel=preconnect href=x><link rel=icon href=a>", "[a]"},
    {"<a href=a><a href='x", "[a]"},
    {"<a href='&#47;&#x2F;h&sol;&eacute;?&amp;amp;&copy=1'>", "[%C3%A9?&amp;&copy=1]"},
    {"<template><p><img src=a></template><svg><a xlink:href=b></a></svg>", "[a][b]"},
    {"<frameset><frame src=a></frameset>", "[a]"},
};

TEST_EACH(links_are_found_as_a_browser_finds_them, pages)
{
    struct text found = {0};
    ck_assert_int_eq(find_links(slice_of(pages[_i][0]), "http://h/page", note_link, &found),
                     HTML_WHOLE);
    ck_assert_str_eq(text_string(&found), pages[_i][1]);
    text_free(&found);
}

/* Each page has `filler` repeated for over a piece's length between its start and its end. */
static const struct {
    const char *start, *filler, *end, *links;
} long_pages[] = {
    {"<base href=/s/><a href=a></a>", "<p>some words of text", "<a href=b>", "[s/a][s/b]"},
    {"<a href=a></a><script>", "'<a href=x>' ", "</script><a href=b>", "[a][b]"},
    {"<a href=a></a><!--", "<a href=x> ", "--><a href=b>", "[a][b]"},
    {"<a href=a></a><img alt='", "<a href=x> ", "' src=b>", "[a][b]"},
    /* Outside <svg>, "<title/>" would hide all that follows. */
    {"<svg><g>", "<path d='M 0 0 L 100 100'/>", "<title/></svg><a href=a>", "[a]"},
};

TEST_EACH(a_long_page_is_cut_only_between_tags, long_pages)
{
    struct text html = {0};
    struct text found = {0};
    text_add_string(&html, long_pages[_i].start);
    while (html.length < 1100000)
        text_add_string(&html, long_pages[_i].filler);
    text_add_string(&html, long_pages[_i].end);
    ck_assert_int_eq(find_links(text_slice(&html), "http://h/", note_link, &found), HTML_WHOLE);
    ck_assert_str_eq(text_string(&found), long_pages[_i].links);
    text_free(&html);
    text_free(&found);
}

static void note_entry(enum sitemap_entry kind, struct slice location, void *found)
{
    text_printf(found, kind == SITEMAP_PAGE ? "[%.*s]" : "{%.*s}", SLICE_ARGS(location));
}

static void assert_sitemap(struct slice content, const char *entries, const char *complaint)
{
    struct text bytes = {0};
    struct text found = {0};
    struct text problem = {0};
    text_add(&bytes, content);
    bool ok = sitemap_read(&bytes, note_entry, &found, &problem);
    ck_assert_str_eq(text_string(&found), entries);
    ck_assert_msg(complaint ? !ok && strstr(text_string(&problem), complaint) : ok, "'%s'",
                  text_string(&problem));
    text_free(&bytes);
    text_free(&found);
    text_free(&problem);
}

static const char *const sitemaps[][3] = {
    {"\xef\xbb\xbf<?xml version='1.0'?>\n<!DOCTYPE x><urlset a='/>'><url><loc>\n a&amp;b </loc>"
     "<lastmod>x</lastmod></url><url><loc>c</loc></url></urlset>",
     "[a&b][c]"},
    {"<s:sitemapindex><s:sitemap><s:loc>a</s:loc></s:sitemap></s:sitemapindex>", "{a}"},
    {"<urlset><url><loc>a<![CDATA[&amp;</loc>]]><!-- x -->b</loc></url></urlset>",
     "[a&amp;</loc>b]"},
    {"<urlset><!-- <url><loc>x</loc></url> --><url><loc/><i:image><i:loc>x</i:loc></i:image>"
     "<loc>a</loc></url></urlset>",
     "[a]"},
    {"<urlset/>", ""},
    {"http://a/?b&amp;\r\n\nhttps://c\n", "[http://a/?b&amp;][https://c]"},
    {"<urlset><url><loc>a</loc></url><url><loc>b", "[a]", "cut short"},
    {"<html><p><loc>x</loc></p></html>", "", "not a sitemap"},
    {"<?xml version='1.0' encoding='ISO-8859-1'?><urlset><url><loc>\xe9</loc></url></urlset>",
     "[\xc3\xa9]"},
    {"<?xml version='1.0' encoding='UTF-16'?><urlset><url><loc>\xc3\xa9</loc></url></urlset>",
     "[\xc3\xa9]"},
    {"\n<!--\n--><urlset><url><loc>a</loc></url>\n<url><loc>b</url></urlset>", "[a]",
     "line 4 is not valid XML"},
    {"<urlset><url><loc>a</loc></url><", "[a]", "cut short"},
    {"<urlset><url><loc>a</loc></url><url><loc><![CDATA[b", "[a]", "cut short"},
    {"<urlset><url><loc>a</loc></url><!-- b", "[a]", "cut short"},
    /* Not well formed, but as people write it */
    {"<urlset><url><loc>?a&b=1&copy=2&c;d&&#e;&amp;f&</loc></url></urlset>",
     "[?a&b=1&copy=2&c;d&&#e;&f&]"},
    {"<urlset><url><loc>&eacute;&#233;&#xE9;&apos;&lt;&nbsp;</loc></url></urlset>", "[ééé'<]"},
    {"<urlset><url><link href='?a&b'/><loc>a</loc></url></urlset>", "[a]"},
    {"\n\n\xef\xbb\xbf <?xml version='1.0'?><urlset><url><loc>a</loc></url></urlset>", "[a]"},
    {"<!-- a -- b ---><?xml encoding='utf8' ?><urlset><url><loc>a</loc></url></urlset>", "[a]"},
    {"<!-- --><?xml encoding = \"latin1\"?><urlset><url><loc>\xe9</loc></url></urlset>", "[é]"},
    {"<urlset><url><loc>a</loc></url></urlset>\nMade in 1s\x1a", "[a]"},
    {"<urlset><url><loc>a</loc></url></urlset><?xml version='1.0'?>"
     "<urlset><url><loc>b</loc></url></urlset>",
     "[a][b]"},
    {"<urlset><url><t>\v&#0;&#xD800;\xe9\xef\xbf\xbf 1 < 2 ]]><![CDATA[\v\xe9]]></t><loc>a</loc>"
     "</url></urlset>",
     "[a]"},
    {"<?xml version='1.0' encoding='UTF-8'?><urlset><url><loc>\xe9</loc></url>"
     "<url><loc>é</loc></url></urlset>",
     "[\xff][é]"},
    {"<!DOCTYPE urlset [<!ENTITY e 'x'>]><urlset><url><loc>a&e;</loc></url></urlset>", "",
     "write & as &amp;"},
    {"<!DOCTYPE urlset SYSTEM 'none.dtd'><urlset><url><loc>a&e;</loc></url></urlset>", "",
     "write & as &amp;"},
    {"Not found", "", "not a sitemap"},
    {"", "", "not a sitemap"},
};

TEST_EACH(a_sitemap_gives_its_locations, sitemaps)
{
    assert_sitemap(slice_of(sitemaps[_i][0]), sitemaps[_i][1], sitemaps[_i][2]);
}

TEST(a_long_sitemap_is_mended_throughout)
{
    struct text sitemap = {0};
    struct text entries = {0};
    text_add_string(&sitemap, "<urlset>");
    for (int i = 0; i < 20000; i++) {
        text_printf(&sitemap, "<url><loc>é%d&b&amp;<![CDATA[&amp;]]></loc></url>", i);
        text_printf(&entries, "[é%d&b&&amp;]", i);
    }
    text_add_string(&sitemap, "</urlset>");
    assert_sitemap(text_slice(&sitemap), text_string(&entries), NULL);
    text_free(&sitemap);
    text_free(&entries);
}

TEST(a_sitemap_may_not_be_endlessly_deep_or_wide)
{
    struct text deep = {0};
    struct text wide = {0};
    text_add_string(&deep, "<urlset>");
    text_add_string(&wide, "<urlset");
    for (int i = 0; i < 40000; i++) {
        text_add_string(&deep, "<a>");
        text_printf(&wide, " a%d=''", i);
    }
    text_add_string(&wide, "/>");
    assert_sitemap(text_slice(&deep), "", "not a sitemap");
    assert_sitemap(text_slice(&wide), "", "between two tags");
    text_free(&deep);
    text_free(&wide);
}

static void add_gzipped(struct text *out, const char *plain)
{
    char packed[256];
    z_stream stream = {.next_in = (Bytef *)plain,
                       .avail_in = strlen(plain),
                       .next_out = (Bytef *)packed,
                       .avail_out = sizeof packed};
    ck_assert_int_eq(deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY), Z_OK);
    ck_assert_int_eq(deflate(&stream, Z_FINISH), Z_STREAM_END);
    text_add(out, (struct slice){packed, stream.total_out});
    deflateEnd(&stream);
}

TEST(gzip_is_unpacked_whole)
{
    struct text packed = {0};
    add_gzipped(&packed, "http://a\n");
    add_gzipped(&packed, "http://b\n");
    assert_sitemap(text_slice(&packed), "[http://a][http://b]", NULL);
    text_truncate(&packed, packed.length - 1);
    assert_sitemap(text_slice(&packed), "", "damaged");
    text_free(&packed);
}

/* A link goes into a request line as it is, and is its own resolution. */
static void check_link(struct slice link, UNUSED void *context)
{
    struct text again = {0};
    for (size_t i = 0; i < link.length; i++)
        HOLDS(link.data[i] > ' ' && link.data[i] <= '~');
    HOLDS(url_resolve(slice_of(""), link, &again) && slice_equal(text_slice(&again), link));
    text_free(&again);
}

TEST(damaged_documents_give_only_sound_links)
{
    static const char noise[] = "<>/&#;'\"=-!,(.%:?[\\ \r\n\xff";
    struct random random = {1};
    struct text found = {0};
    for (size_t round = 0; round < 5000; round++) {
        const char *source = round % 3 ? pages[random_next(&random) % LENGTH_OF(pages)][0]
                                       : sitemaps[random_next(&random) % 4][0];
        size_t length = 1 + random_next(&random) % strlen(source);
        char *bytes = malloc(length); /* with no terminator, for the sanitizer */
        memcpy(bytes, source, length);
        for (int i = 0; i < 3; i++)
            bytes[random_next(&random) % length] = noise[random_next(&random) % sizeof noise];
        HOLDS(find_links((struct slice){bytes, length}, BASE, check_link, NULL) == HTML_WHOLE);
        struct text copy = {0};
        struct text problem = {0};
        text_add(&copy, (struct slice){bytes, length});
        text_clear(&found);
        HOLDS(sitemap_read(&copy, note_entry, &found, &problem) == (problem.length == 0));
        text_free(&copy);
        text_free(&problem);
        free(bytes);
    }
    text_free(&found);
}

static void assert_takes(struct frontier *frontier, struct page *page, const char *url,
                         enum page_state state)
{
    ck_assert(frontier_take(frontier, page));
    ck_assert_str_eq(text_string(&page->url), url);
    frontier_finish(frontier, page, state);
}

TEST(the_frontier_gives_each_url_once_and_in_order)
{
    struct frontier frontier = {0};
    struct page page = {0};
    frontier_open_temporary(&frontier, 3);
    frontier_add(&frontier, slice_of("a"), NULL);
    assert_takes(&frontier, &page, "a", PAGE_DONE);
    for (const char *name = "bacb"; *name; name++)
        ck_assert(frontier_add(&frontier, (struct slice){name, 1}, &page));
    ck_assert(!frontier_redirect(&frontier, slice_of("a"), &page));
    ck_assert(frontier_redirect(&frontier, slice_of("c"), &page) && page.depth == 0);
    frontier_finish(&frontier, &page, PAGE_DONE);
    assert_takes(&frontier, &page, "b", PAGE_DONE);
    ck_assert(page.depth == 1 && !frontier_take(&frontier, &page) && !frontier.has_overflowed);
    ck_assert(!frontier_redirect(&frontier, slice_of("d"), &page));
    ck_assert(frontier.has_overflowed && frontier_total(&frontier) == 3);
    ck_assert(!database_has_failed(&frontier.database));
    text_free(&page.url);
    frontier_close(&frontier);
}

TEST(a_resumed_frontier_repeats_only_what_was_left_undone)
{
    struct frontier frontier = {0};
    struct page page = {0};
    frontier_open_temporary(&frontier, 4);
    for (const char *name = "abcd"; *name; name++)
        frontier_add(&frontier, (struct slice){name, 1}, NULL);
    assert_takes(&frontier, &page, "a", PAGE_DONE);
    assert_takes(&frontier, &page, "b", PAGE_OVERFLOWED);
    assert_takes(&frontier, &page, "c", PAGE_FAILED);
    ck_assert(frontier_take(&frontier, &page));

    frontier_resume(&frontier);
    ck_assert(frontier.taken == 2 && frontier.has_overflowed);
    assert_takes(&frontier, &page, "c", PAGE_NOT_FOUND);
    assert_takes(&frontier, &page, "d", PAGE_DONE);
    ck_assert(!frontier_is_exhaustive(&frontier));

    frontier.max_pages = 5;
    frontier_resume(&frontier);
    assert_takes(&frontier, &page, "b", PAGE_DONE);
    assert_takes(&frontier, &page, "c", PAGE_NOT_FOUND);
    ck_assert(!frontier_take(&frontier, &page) && !frontier.has_overflowed);
    ck_assert(frontier_is_exhaustive(&frontier));
    text_free(&page.url);
    frontier_close(&frontier);
}

static const struct {
    const char *fields;
    enum cache_result verdict;
} verdicts[] = {
    {"Age: 1", RESULT_NONE},
    {"Cache-Status: other; hit", RESULT_NONE},
    {"Cache-Status: \"edge\";hit;ttl=3", RESULT_HIT},
    {"Cache-Status: edge; hit, edge; fwd=uri-miss; stored", RESULT_STORED},
    {"Cache-Status: edge; hit\r\nCache-Status: edge; fwd=uri-miss", RESULT_MISS},
    {"Cache-Status: edge; fwd=stale; fwd-status=304; ttl=9", RESULT_REFRESHED},
    {"Cache-Status: edge; fwd=stale; fwd-status=503; ttl=-9", RESULT_STALE_ON_ERROR},
    {"Cache-Status: edge; fwd=uri-miss\r\nCache-Control: private", RESULT_UNCACHEABLE},
};

TEST_EACH(the_nearest_cache_gives_the_verdict, verdicts)
{
    struct text head = {0};
    struct http_parsed parsed;
    text_printf(&head, "HTTP/1.1 200 OK\r\n%s\r\n\r\n", verdicts[_i].fields);
    struct slice input = text_slice(&head);
    ck_assert_int_eq(http_parse_response(&input, &parsed), HTTP_COMPLETE);
    ck_assert_int_eq(cache_result_of(&parsed.head, "edge"), verdicts[_i].verdict);
    text_free(&head);
}
