/* Fuzzes the decoding of a page, its tokens and terms, and a query and snippet for it. The input is
 * a Content-Type, a query and a page, with a newline after each of the first two. */
#include "crawler/search/page_text.h"

#include "base/utf8.h"
#include "crawler/search/charset.h"
#include "crawler/search/snippet.h"
#include "crawler/search/terms.h"
#include "crawler/search/tokenizer.h"
#include "support/fuzz.h"

static void check_tokens(struct slice text)
{
    struct tokenizer tokenizer;
    struct token token;
    for (tokenizer_start(&tokenizer, text); tokenizer_next(&tokenizer, &token);) {
        HOLDS(lies_within(token.source, text));
        HOLDS(token.folded.length > 0 && utf8_is_printable(token.folded));
    }
}

void fuzz(struct slice input, struct arena *arena)
{
    struct slice content_type = exact_copy(slice_split(&input, '\n'), arena);
    char *words = arena_copy(arena, slice_split(&input, '\n'));
    struct slice bytes = exact_copy(input, arena);
    struct text *decoded = new_text(arena);
    HOLDS(charset_decode(bytes, content_type, decoded) && utf8_is_valid(text_slice(decoded)));
    check_tokens(bytes);

    struct page_text page = {0};
    struct page_terms terms = {0};
    HOLDS(page_text_from_plain(text_slice(decoded), &page));
    HOLDS(terms_of_page(bytes, text_slice(&page.body), &terms));
    struct query query;
    if (!query_parse(&words, 1, arena, &query)) {
        struct text *snippet = new_text(arena);
        snippet_add(snippet, bytes, &query, UINT32_MAX);
        snippet_add(snippet, text_slice(&page.body), &query, 1);
        HOLDS(utf8_is_printable(text_slice(snippet)));
    }
    terms_free(&terms);
    page_text_free(&page);
}
