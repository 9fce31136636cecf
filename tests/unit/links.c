#include <stdio.h>

#include "shortlink/code.h"
#include "shortlink/import_export.h"
#include "unit.h"

#define URL "https://example.com/a"

static struct link_contents table;

static bool import(const char *csv, struct text *errors)
{
    struct link_batch batch;
    link_batch_init(&batch, &table, (struct link_rules){0});
    bool ok = links_read_csv(slice_of(csv), &batch, errors) &&
              link_contents_reserve(&table, &batch.staged);
    if (ok)
        link_contents_merge(&table, &batch.staged);
    link_batch_free(&batch);
    return ok;
}

static void assert_code_of_url(unsigned attempt)
{
    struct text errors = {0};
    ck_assert(import(URL, &errors));
    struct generated_code code = code_for_attempt(slice_of(URL), attempt);
    const struct short_link *link = link_index_find(&table.links, slice_of(code.string));
    ck_assert(link && slice_is(short_link_url(link), URL));
}

static struct short_link *occupy(unsigned attempt)
{
    struct generated_code code = code_for_attempt(slice_of(URL), attempt);
    ck_assert(link_index_add(&table.links,
                             short_link_create(slice_of(code.string), slice_of("http://b"), 0)));
    return link_index_find(&table.links, slice_of(code.string));
}

TEST(a_url_keeps_its_code_even_when_the_link_it_collided_with_is_gone)
{
    link_contents_init(&table);
    struct short_link *other = occupy(0);
    assert_code_of_url(1);
    link_contents_remove(&table, other);
    assert_code_of_url(1);
    ck_assert_uint_eq(table.links.count, 1);
    link_contents_clear(&table);
}

TEST(a_url_whose_codes_are_all_taken_is_refused)
{
    struct text errors = {0};
    link_contents_init(&table);
    for (unsigned attempt = 0; attempt < CODE_ATTEMPTS; attempt++)
        occupy(attempt);
    ck_assert(!import(URL, &errors) && strstr(text_string(&errors), "choose one"));
    text_free(&errors);
    link_contents_clear(&table);
}

TEST(links_stay_reachable_as_the_index_grows_and_shrinks)
{
    link_contents_init(&table);
    for (int pass = 0; pass < 3; pass++) {
        for (int i = 0; i < 20000; i++) {
            char digits[16];
            struct slice code = {digits, snprintf(digits, sizeof digits, "%d", i)};
            struct short_link *link = link_index_find(&table.links, code);
            HOLDS((link != NULL) == (pass == 1 || (pass == 2 && i % 2 == 0)));
            if (pass == 0)
                HOLDS(link_index_add(&table.links, short_link_create(code, slice_of(URL), 0)));
            else if (link && i % 2 == 1)
                link_contents_remove(&table, link);
        }
    }
    ck_assert_uint_eq(table.links.count, 10000);
    link_contents_clear(&table);
}

static const char *const sheets[][2] = {
    {"a,http://x\nb,http://y", "a,http://x,0\nb,http://y,0\n"},
    {"\xef\xbb\xbf\"Code\",\"URL\"\r\n\"a\",\"http://x\"\r\n", "a,http://x,0\n"},
    {"sep=;\r\n;;\r\nurl;note;code;hits;\r\nhttp://x/1,2;\"b\nc\";a;7;\r\n",
     "a,\"http://x/1,2\",7\n"},
    {"a\thttp://x\r\r b \t http://y \r", "a,http://x,0\nb,http://y,0\n"},
    {"a,b;http://x", "\"a,b\",http://x,0\n"},
    {"from,to\nhttp://old/blog//a%20b.html,http://x/\xc3\xa9",
     "blog/a%20b.html,http://x/%C3%A9,0\n"},
    {"\"a\"\"b\",http://x", "\"a\"\"b\",http://x,0\n"},
    {"=1+1,http://x\n@a,http://x\n007,http://x",
     "/007,http://x,0\n/=1+1,http://x,0\n/@a,http://x,0\n"},
    {"a%3f%2f%ff%0a%,http://x", "a%3F%2F%FF%0A%25,http://x,0\n"},
    {"code,url,hits\n", ""},
    /* Other separators */
    {"a|http://x", "a,http://x,0\n"},
    {"\"SEP=;\"\ra;http://x\r", "a,http://x,0\n"},
    /* The URL first, in a row that cannot be one URL */
    {"http://x\ta", "a,http://x,0\n"},
    {"http://x, a", "a,http://x,0\n"},
    {"\"http://x/1,2\",a", "a,\"http://x/1,2\",0\n"},
    /* Titles, comments and joined files */
    {"My links\nExported;today\n\nOld_URL;New-URL\na;http://x", "a,http://x,0\n"},
    {"Target\ncode,url\na,http://x", "a,http://x,0\n"},
    {"# from http://old\na,http://x\n# more, later\n", "a,http://x,0\n"},
    {"code,url\na,http://x\n\ufeff\"b\",http://y\n\ufeffCode,URL", "a,http://x,0\nb,http://y,0\n"},
    {"id,code,url\n#1,a,http://x", "a,http://x,0\n"},
    /* Invisible spaces */
    {"\u00a0x,http://x\u00a0", "x,http://x,0\n"},
    {"a%C2%A0,http://x", "a%C2%A0,http://x,0\n"},
};

TEST_EACH(a_sheet_is_read_and_its_export_reads_back_the_same, sheets)
{
    struct text out = {0};
    link_contents_init(&table);
    ck_assert_msg(import(sheets[_i][0], &out), "%s", text_string(&out));
    for (int round = 0; round < 2; round++) {
        text_clear(&out);
        links_write_csv(&table, LINK_CODES_HASH, &out);
        ck_assert_str_eq(text_string(&out) + strlen("code,url,hits\n"), sheets[_i][1]);
        link_contents_clear(&table);
        struct text errors = {0};
        ck_assert(import(text_string(&out), &errors));
    }
    link_contents_clear(&table);
    text_free(&out);
}

static const char *const url_lists[][2] = {
    {"http://x/a;jsessionid=1", "http://x/a;jsessionid=1"},
    {"\"http://x/1,2\"", "http://x/1,2"},
    {"url\nhttp://x/a;b", "http://x/a;b"},
    {"http://x/a;;\n;;", "http://x/a"},
};

TEST_EACH(a_url_alone_is_stored_whole, url_lists)
{
    struct text errors = {0};
    link_contents_init(&table);
    ck_assert_msg(import(url_lists[_i][0], &errors), "%s", text_string(&errors));
    ck_assert_uint_eq(table.links.count, 1);
    const struct short_link *link = link_index_next(&table.links, &(struct link_cursor){0});
    ASSERT_SLICE(short_link_url(link), url_lists[_i][1]);
    link_contents_clear(&table);
}

static const char *const wrong_sheets[][2] = {
    {"\n", "the file is empty"},
    {"\nMy links\na,http://x", "line 2: this is neither"},
    {"a,example.com\nb,http://x", "line 1: this is neither"},
    {"name,url\na,http://x", "line 1: the header names no column of codes"},
    {"Links\ncode;link\na;http://x", "line 2: the header names no column of URLs"},
    {"code,url,URL\na,http://x,http://y", "line 1: the header has the same name"},
    {"http://x/a,docs", "line 1: this may be a URL and then a code"},
    {"http://x/a\nhttp://x/b?c=1;docs", "line 2: this may be a URL and then a code"},
    {"a,http://x\n#b,http://y", "line 2: the code '#b' has a query or a fragment"},
    {"id,code,url\n#1,a,example.com", "line 2: the URL 'example.com'"},
    {"code,url\na,example.com\ncode,url", "line 2: the URL 'example.com'"},
    {"a,http://x,301", "line 1: there are 3 columns"},
    {"a,http://x\r\n\r\nb,\"http://y", "line 3: a quote is never"},
    {"a,http://x\n\"b\"c,http://y", "line 2: text follows"},
    {"code,url,note\na,http://x,\"1\n2\"\na,http://y", "line 4: the code 'a' has another URL"},
    {"code,url,hits\na,http://x,1.5", "line 2: the count of hits"},
    {"code,url\na", "line 2: the URL ''"},
    {"a,\"http://x/\r\nSet-Cookie:a\"", "line 1: the URL"},
    {"a?b=1,http://x", "line 1: the code 'a?b=1' has a query"},
    {"/a/..,http://x", "line 1: the code '/a/..' is empty"},
    {"\xe9,http://x", "line 1: the code"},
};

TEST_EACH(a_wrong_sheet_is_refused_with_its_line, wrong_sheets)
{
    struct text errors = {0};
    link_contents_init(&table);
    ck_assert(!import(wrong_sheets[_i][0], &errors));
    ck_assert_msg(slice_starts_with(text_slice(&errors), wrong_sheets[_i][1]), "%s", errors.data);
    text_free(&errors);
}
