#include "crawler/content.h"

#include "crawler/search/charset.h"

/* More than the index keeps of a page, so that it still notices the excess. */
#define MAX_TEXT ((size_t)5 << 20)

struct content {
    struct link_finder *links;
    struct page_text *text;
    bool failed;
};

static void read_piece(const GumboNode *root, void *context)
{
    struct content *content = context;
    struct page_text *text = content->text;
    links_find(content->links, root);
    if (!text || text->body.length > MAX_TEXT)
        return;
    struct page_text piece = {0};
    content->failed |= !page_text_from_html(root, &piece);
    if (text->title.length == 0)
        text_add(&text->title, text_slice(&piece.title));
    if (text->body.length > 0 && piece.body.length > 0)
        text_add_string(&text->body, " ");
    text_add(&text->body, text_slice(&piece.body));
    content->failed |= text->title.failed || text->body.failed;
    page_text_free(&piece);
}

enum html_status content_read(struct fetched *response, struct link_finder *links,
                              struct page_text *text)
{
    struct content content = {.links = links, .text = text};
    struct text utf8 = {0};
    enum html_status status = HTML_WHOLE;
    content.failed =
        !charset_decode(text_slice(&response->body), text_slice(&response->content_type), &utf8);
    text_free(&response->body);
    if (!content.failed && response->is_xhtml) {
        struct text xhtml = utf8;
        utf8 = (struct text){0};
        html_from_xhtml(text_slice(&xhtml), &utf8);
        content.failed = utf8.failed;
        text_free(&xhtml);
    }
    if (!content.failed && response->kind == KIND_HTML)
        status = html_parse(text_slice(&utf8), read_piece, &content);
    else if (!content.failed && text)
        content.failed = !page_text_from_plain(text_slice(&utf8), text);
    text_free(&utf8);
    return content.failed || links->failed ? HTML_NO_MEMORY : status;
}
