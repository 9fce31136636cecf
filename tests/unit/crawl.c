#include <stdlib.h>
#include <zlib.h>

#include "base/random.h"
#include "crawler/cache_result.h"
#include "crawler/entities.h"
#include "crawler/frontier.h"
#include "crawler/gunzip.h"
#include "crawler/html.h"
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

static const char *const entities[][2] = {
    {"a&amp;b&lt;&quot;&apos;&sol;", "a&b<\"'/"},
    {"&amp;amp;", "&amp;"},
    {"&#47;&#x2F;&#X2f&#47x", "////x"},
    {"&eacute;&yuml;&#x20ac;&#x1f600;", "\xc3\xa9\xc3\xbf\xe2\x82\xac\xf0\x9f\x98\x80"},
    {"&#0;&#xd800;&#99999999999999;", "\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd"},
    {"?a&copy=1&amp=2&ampx&sol&amp", "?a&copy=1&amp=2&ampx&sol&"},
    {"&&;&#;&#x;&unknown;&", "&&;&#;&#x;&unknown;&"},
};

TEST_EACH(entities_are_decoded_once, entities)
{
    struct text text = {0};
    entities_decode(slice_of(entities[_i][0]), &text);
    ck_assert_str_eq(text_string(&text), entities[_i][1]);
    text_free(&text);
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
};

TEST_EACH(links_are_found_as_a_browser_finds_them, pages)
{
    struct text found = {0};
    ck_assert(html_links(slice_of(pages[_i][0]), slice_of("http://h/page"), note_link, &found));
    ck_assert_str_eq(text_string(&found), pages[_i][1]);
    text_free(&found);
}

static void note_entry(enum sitemap_entry kind, struct slice location, void *found)
{
    text_printf(found, kind == SITEMAP_PAGE ? "[%.*s]" : "{%.*s}", SLICE_ARGS(location));
}

static void assert_sitemap(struct slice bytes, const char *entries, const char *complaint)
{
    struct text found = {0};
    const char *problem = sitemap_read(bytes, note_entry, &found);
    ck_assert_str_eq(text_string(&found), entries);
    ck_assert_msg(complaint ? problem && strstr(problem, complaint) : !problem, "%s",
                  problem ? problem : "no problem");
    text_free(&found);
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
    {"Not found", "", "not a sitemap"},
    {"", "", "not a sitemap"},
};

TEST_EACH(a_sitemap_gives_its_locations, sitemaps)
{
    assert_sitemap(slice_of(sitemaps[_i][0]), sitemaps[_i][1], sitemaps[_i][2]);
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

TEST(gzip_is_unpacked_whole_and_within_a_bound)
{
    struct text packed = {0};
    struct text plain = {0};
    add_gzipped(&packed, "http://a\n");
    add_gzipped(&packed, "http://b\n");
    assert_sitemap(text_slice(&packed), "[http://a][http://b]", NULL);
    assert_sitemap((struct slice){packed.data, packed.length - 1}, "", "damaged");
    ck_assert_int_eq(gunzip(text_slice(&packed), 4, &plain), GUNZIP_TOO_LARGE);
    ck_assert_str_eq(text_string(&plain), "http");
    text_free(&packed);
    text_free(&plain);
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
    for (size_t round = 0; round < 20000; round++) {
        const char *source = round % 3 ? pages[random_next(&random) % LENGTH_OF(pages)][0]
                                       : sitemaps[random_next(&random) % 4][0];
        size_t length = 1 + random_next(&random) % strlen(source);
        char *bytes = malloc(length); /* with no terminator, for the sanitizer */
        memcpy(bytes, source, length);
        for (int i = 0; i < 3; i++)
            bytes[random_next(&random) % length] = noise[random_next(&random) % sizeof noise];
        HOLDS(html_links((struct slice){bytes, length}, slice_of(BASE), check_link, NULL));
        text_clear(&found);
        sitemap_read((struct slice){bytes, length}, note_entry, &found);
        free(bytes);
    }
    text_free(&found);
}

TEST(the_frontier_gives_each_url_once_and_in_order)
{
    struct frontier frontier = {.max_pages = 3};
    frontier_add(&frontier, slice_of("a"), NULL);
    const struct page *first = frontier_take(&frontier);
    for (const char *name = "bacb"; *name; name++)
        frontier_add(&frontier, (struct slice){name, 1}, first);
    ck_assert_ptr_null(frontier_redirect(&frontier, slice_of("a"), first));
    ck_assert_uint_eq(frontier_redirect(&frontier, slice_of("c"), first)->depth, 0);
    const struct page *last = frontier_take(&frontier);
    ASSERT_SLICE(last->url, "b");
    ck_assert(last->depth == 1 && !frontier_take(&frontier) && !frontier.has_overflowed);
    ck_assert_ptr_null(frontier_redirect(&frontier, slice_of("d"), last));
    ck_assert(frontier.has_overflowed && frontier_total(&frontier) == 3);
    frontier_free(&frontier);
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
