/* From a page's bytes to its tokens, and from what an operator types to a query and a snippet. */
#include "base/hash.h"
#include "base/utf8.h"
#include "crawler/search/charset.h"
#include "crawler/search/page_text.h"
#include "crawler/search/snippet.h"
#include "crawler/search/terms.h"
#include "crawler/search/tokenizer.h"
#include "unit.h"

static const struct {
    const char *content_type;
    struct slice body;
    const char *ending;
} encoded[] = {
    {"text/html; charset=gb2312", BYTES("\xc2\xd6\xd1\xaf\xe9\x46"), "轮询镕"},
    {"text/html;CHARSET=\"GBK\"", BYTES("\xc2\xd6"), "轮"},
    {"text/html; charset=gb18030", BYTES("\x95\x32\x82\x36"), "𠀀"},
    {"text/html; charset=big5", BYTES("\xbd\xfc\xb8\xdf"), "輪詢"},
    {"text/html; charset=shift_jis", BYTES("\x95\x89\x89\xd7\x87\x40\\~"), "負荷①\\~"},
    {"text/html; charset=x-sjis", BYTES("\x95\x89"), "負"},
    {"text/html; charset=euc-jp", BYTES("\xc9\xe9\xb2\xd9"), "負荷"},
    {"text/html; charset=iso-2022-jp", BYTES("\x1b$BIi2Y\x1b(B"), "負荷"},
    {"text/html; charset=euc-kr", BYTES("\xc7\xd1\x8c\x63"), "한똠"},
    {"text/html; charset=ks_c_5601-1987", BYTES("\xc7\xd1\x8c\x63"), "한똠"},
    {"text/html; charset=latin1", BYTES("\x80 caf\xe9"), "€ café"},
    {"text/html; charset=ISO8859-1", BYTES("\x80"), "€"},
    {"text/html; charset=koi8-r", BYTES("\xc4\xc1"), "да"},
    {"text/html; charset=tis-620", BYTES("\xa1\x80"), "ก€"},
    {"text/html; charset=utf-16", BYTES("a\0\xe9\0"), "aé"},
    {"text/html; charset=utf-8", BYTES("\xc3\xa9\xffz"), "é\ufffdz"},
    {"text/html", BYTES("<meta charset=utf-8>a\xffz"), "a\ufffdz"},
    /* A header that wrongly says UTF-8 is ignored. */
    {"text/html; charset=utf-8", BYTES("<meta charset=gbk>\xc2\xd6\xd1\xaf"), "轮询"},
    {"text/plain; charset=UTF8", BYTES("19,99 \x80"), "19,99 €"},
    /* A byte order mark outranks the header, and that outranks the markup. */
    {"text/html; charset=latin1", BYTES("\xef\xbb\xbf\xc3\xa9"), "é"},
    {"text/html; charset=utf-8", BYTES("\xfe\xff\0a\0\xe9"), "aé"},
    {"text/html; charset=utf-8", BYTES("<meta charset=latin1>\xc3\xa9"), ">é"},
    {"text/html; charset=nonsense", BYTES("<META Charset = 'koi8-r'>\xc4"), "д"},
    {"text/html", BYTES("<meta content='text/html; charset=gbk' http-equiv=Content-Type>\xc2\xd6"),
     "轮"},
    {"text/html", BYTES("<!-- <meta charset=gbk> --><meta charset=\"koi8-r\"/>\xc4\xc1"), "да"},
    {"text/html", BYTES("<meta name=description content='charset=koi8-r'>\xc4"), "Ä"},
    {"text/html", BYTES("<meta charset=utf-16>\xc3\xa9"), ">é"},
    {"application/xhtml+xml", BYTES("<?xml version='1.0' encoding='koi8-r'?>\xc4"), "д"},
    {"text/plain", BYTES("<meta charset=koi8-r>\xc4"), "Ä"},
    {"text/html", BYTES("\xc3\xa9\xc3\xa9\xc3"), "éé\ufffd"},
    {"", BYTES("caf\xe9"), "café"},
};

TEST_EACH(a_page_is_decoded_as_a_browser_would, encoded)
{
    struct text out = {0};
    ck_assert(charset_decode(encoded[_i].body, slice_of(encoded[_i].content_type), &out));
    size_t length = MIN(strlen(encoded[_i].ending), out.length);
    ck_assert_str_eq(text_string(&out) + out.length - length, encoded[_i].ending);
    ck_assert(!slice_starts_with(text_slice(&out), "\xef\xbb\xbf"));
    text_free(&out);
}

TEST(a_long_page_is_decoded_whole)
{
    struct text in = {0};
    struct text out = {0};
    text_add_repeated(&in, '\x80', 50000);
    ck_assert(charset_decode(text_slice(&in), slice_of("text/html; charset=latin1"), &out));
    ck_assert_uint_eq(out.length, 50000 * strlen("€"));
    ck_assert(utf8_is_valid(text_slice(&out)));
    text_free(&in);
    text_free(&out);
}

static const char *const pages[][3] = {
    {"<title> A\n &amp; B </title><title>C</title>text", "A & B", "text"},
    {"<svg><title>icon</title><text>a</text><text>b</text></svg>", "", "a b"},
    {"a<script>x</script><style>x</style><template>x</template><!--x-->b", "", "ab"},
    {"<select><option>x</select><noscript>x</noscript><iframe>x</iframe>a", "", "a"},
    {"<p hidden>x<p style='color:red; DISPLAY : none !important'>x<p hidden=until-found>a", "",
     "a"},
    {"<body style='display:none'>a", "", "a"},
    {"<b>bal</b>an<wbr>c&shy;er", "", "balancer"},
    {"<p>a</p>b<table><td>c<td>d</table><ul><li>e<li>f</ul>", "", "a\nb\nc\nd\ne\nf"},
    {"a<br>b&nbsp; \n c", "", "a b c"},
    {"<a href=/>Home</a><a href=/a>About</a>s", "", "Home Abouts"},
    {"<s>19.99</s><b>14.99</b> <i>$</i>19<small>.99</small>", "", "19.99 14.99 $19.99"},
    {"<i>Café</i><i>Été</i><i><b>20</b></i><i>EUR</i> <i>$</i><i>9</i><i>.50</i>", "",
     "Café Été 20 EUR $9.50"},
    {"<b>Git</b>Hub <i>S</i><i>A</i><i>le</i> H<sub>2</sub>O", "", "GitHub SAle H2O"},
    {"price<sup>1</sup> 21<sup>st</sup> Acme<sup>TM</sup>", "", "price 1 21st Acme TM"},
    {"size<select><option>x</select>colour<video>x</video>price", "", "size colour price"},
    {"a<input type=Submit value='Pay $5'>b<input type=hidden value=x><input type=button>", "",
     "a Pay $5 b"},
    {"<ruby>負<rp>(<rt>ふ<rp>)</ruby><ruby>荷<rt>か</ruby>", "", "負荷"},
    {"<title>&#27;[2Ja&#x202e;b</title>c&#x9d;&#x2066;d&#7;", "[2Jab", "c d"},
};

static struct page_text text_of(const char *html)
{
    struct page_text page = {0};
    GumboOutput *output = gumbo_parse(html);
    ck_assert(page_text_from_html(output->root, &page));
    gumbo_destroy_output(&kGumboDefaultOptions, output);
    return page;
}

TEST_EACH(only_visible_text_is_taken, pages)
{
    struct page_text page = text_of(pages[_i][0]);
    ck_assert_str_eq(text_string(&page.title), pages[_i][1]);
    ck_assert_str_eq(text_string(&page.body), pages[_i][2]);
    page_text_free(&page);
}

TEST(a_blank_line_ends_a_paragraph_of_plain_text)
{
    struct page_text page = {0};
    ck_assert(page_text_from_plain((struct slice)BYTES("\n<a>\r\nb\0c\r\n \r\nd\n"), &page));
    ck_assert_str_eq(text_string(&page.body), "<a> b c\nd");
    page_text_free(&page);
}

/* A full stop stands for a gap. */
static const char *const tokenized[][2] = {
    {"Hello, WORLD! proxy_pass don’t", "hello world proxy pass don t"},
    {"STRASSE Straße ΟΔΟΣ οδός ПРИВЕТ", "strasse strasse οδοσ οδόσ привет"},
    {"CAFÉ cafe\u0301 ﬁn ＡＢＣ１２", "café café fin abc12"},
    {"İSTANBUL ılık", "istanbul ilik"},
    {"bal\u00adan\u200dcer Acme™", "balancer acme"},
    {"$19.99, 19,99 € or 20%.", "$ 19.99 19,99 € or 20 %"},
    {"USD1,019.99net v1.2.3 sha256 1. 2", "usd 1,019.99 net v 1.2.3 sha256 1 2"},
    {"￥１，９８０ 1，2", "¥ 1,980 1 2"},
    {"C++11 c# C count++", "c++ 11 c# c count"},
    {"用Nginx做轮询2次", "用 nginx 做 轮 询 2 次"},
    {"轮 询，负载。", "轮 询 . 负 载"},
    {"ｶﾞｰ か\u3099ー ⼈", "ガ ー が ー 人"},
    {"서울 \u1112\u1161\u11ab강", "서 울 . 한 강"},
    {"กรุง हिन्दी", "ก รุ ง हिन्दी"},
    {"\na\n-\nb\n", "a . b"},
    {"a\xff\xc3z * \"", "a z"},
};

TEST_EACH(text_is_split_into_folded_tokens, tokenized)
{
    struct text found = {0};
    struct tokenizer tokenizer;
    struct token token;
    tokenizer_start(&tokenizer, slice_of(tokenized[_i][0]));
    while (tokenizer_next(&tokenizer, &token))
        text_printf(&found, "%s%.*s", found.length > 0 ? " " : "", SLICE_ARGS(token.folded));
    ck_assert_str_eq(text_string(&found), tokenized[_i][1]);
    text_free(&found);
}

/* An index holds terms, and removes them by making them again. If this hash changes, old indexes
 * give wrong results, so raise FORMAT_VERSION in index.c. */
TEST(terms_are_spelt_as_format_version_1_has_them)
{
    struct text body = {0};
    struct page_terms terms = {0};
    for (int i = 0; i < 12; i++)
        text_add_string(&body, "tea ");
    text_add_string(&body, "Café $19.99\n轮询，负载");
    ck_assert(terms_of_page(slice_of("Shop"), text_slice(&body), &terms));
    uint64_t hash = terms.length;
    for (size_t i = 0; i < COLUMN_TOTAL; i++)
        hash = hash_seeded(text_slice(&terms.columns[i]), hash);
    ck_assert_uint_eq(hash, 0x1f799d4bcb256ef3);
    terms_free(&terms);
    text_free(&body);
}

static const struct {
    char *arguments[3];
    const char *phrases;
} queries[] = {
    {{"old", "price", "OLD"}, "[old][price]"},
    {{"old price", "tea"}, "[old price][tea]"},
    {{"\"old price\" green tea"}, "[old price][green][tea]"},
    {{"\"old", "price\"", "tea"}, "[old price][tea]"},
    {{"“old", "price”"}, "[old price]"},
    {{"27\"", "32\"", "\"open"}, "[27\"][32\"][\"open]"},
    {{"轮询\u3000负载"}, "[轮询][负载]"},
    {{"a*", "NOT", "title:b"}, "[a*][NOT][title:b]"},
    {{"*", "", "\"\""}, ""},
};

TEST_EACH(arguments_are_split_into_phrases, queries)
{
    struct arena arena = {0};
    struct query query;
    size_t count = 1;
    while (count < LENGTH_OF(queries[_i].arguments) && queries[_i].arguments[count])
        count++;
    ck_assert_ptr_null(query_parse(queries[_i].arguments, count, &arena, &query));
    struct text found = {0};
    for (size_t i = 0; i < query.count; i++)
        text_printf(&found, "[%.*s]", SLICE_ARGS(query.phrases[i].typed));
    ck_assert_str_eq(text_string(&found), queries[_i].phrases);
    text_free(&found);
    arena_free(&arena);
}

/* In these bodies, each _ stands for 300 bytes of the filler. */
static const struct {
    const char *body;
    const char *filler;
    char *words;
    const char *shown;
} snippets[] = {
    {"_old _OLD\nPrice _", "word ", "\"old\" price", "word OLD Price word"},
    {"_price old _old price! _", "word ", "old price", "word old price! word"},
    {"_轮询_", "均衡", "轮询", "衡轮询均"},
    {"start _", "word ", "absent", "start word"},
    {"_a\x1b[2J\u200f_", "word ", "a", "a\ufffd[2J\ufffdword"},
};

TEST_EACH(a_snippet_shows_where_the_words_stand_together, snippets)
{
    struct arena arena = {0};
    struct query query;
    struct text body = {0};
    struct text snippet = {0};
    ck_assert_ptr_null(query_parse(&snippets[_i].words, 1, &arena, &query));
    for (const char *c = snippets[_i].body; *c; c++) {
        for (size_t end = body.length + 300; *c == '_' && body.length < end;)
            text_add_string(&body, snippets[_i].filler);
        text_add(&body, (struct slice){c, *c != '_'});
    }
    snippet_add(&snippet, text_slice(&body), &query, (1u << query.count) - 1);
    ck_assert_msg(strstr(snippet.data, snippets[_i].shown), "the snippet is '%s'", snippet.data);
    ck_assert_uint_lt(snippet.length, 220);
    ck_assert_str_eq(snippet.data + snippet.length - strlen("…"), "…");
    ck_assert(!strstr(snippet.data, "…\ufffd") && !strstr(snippet.data, "\ufffd…"));
    text_free(&body);
    text_free(&snippet);
    arena_free(&arena);
}
