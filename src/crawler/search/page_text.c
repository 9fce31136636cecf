#include "crawler/search/page_text.h"

#include <unicode/utf8.h>

#include "crawler/search/unicode.h"

#define SOFT_HYPHEN 0xad

/* What stands between the text so far and the next character. The greater one prevails. */
enum boundary {
    BOUNDARY_NONE,
    BOUNDARY_INLINE,
    BOUNDARY_ITEM, /* between two inline elements in a row, or at a superscript */
    BOUNDARY_SPACE,
    BOUNDARY_BLOCK,
};

struct writer {
    struct text *out;
    enum boundary boundary;
};

static void add_boundary(struct writer *writer, enum boundary boundary)
{
    writer->boundary = MAX(writer->boundary, boundary);
}

/* An inline tag splits no word, but it does split numbers: <s>19.99</s>14.99. A digit or a capital
 * also starts a new item, which a style sheet sets apart: <span>Price</span><span>20</span>. */
static bool needs_space(enum boundary boundary, struct slice before, struct slice after)
{
    if (boundary != BOUNDARY_INLINE && boundary != BOUNDARY_ITEM)
        return boundary == BOUNDARY_SPACE;
    int32_t end = before.length;
    UChar32 last;
    U8_PREV_OR_FFFD(before.data, 0, end, last);
    UChar32 next = unicode_take(&after);
    if (u_isdigit(next))
        return u_isdigit(last) || (boundary == BOUNDARY_ITEM && u_isalpha(last));
    return boundary == BOUNDARY_ITEM && u_isupper(next) && (u_islower(last) || u_isdigit(last));
}

static void add_visible(struct writer *writer, struct slice run)
{
    struct text *out = writer->out;
    if (run.length == 0)
        return;
    if (out->length > 0 && writer->boundary == BOUNDARY_BLOCK)
        text_add_string(out, "\n");
    else if (out->length > 0 && needs_space(writer->boundary, text_slice(out), run))
        text_add_string(out, " ");
    writer->boundary = BOUNDARY_NONE;
    text_add(out, run);
}

static void add_text(struct writer *writer, struct slice text)
{
    const char *run = text.data;
    while (text.length > 0) {
        const char *start = text.data;
        if (*start > ' ' && *start <= '~') {
            text = slice_from(text, 1);
            continue;
        }
        UChar32 c = unicode_take(&text);
        bool is_space = c < 0xa0 || u_isUWhiteSpace(c);
        if (!is_space && c != SOFT_HYPHEN && !unicode_is_control(c))
            continue;
        add_visible(writer, slice_between(run, start));
        add_boundary(writer, is_space ? BOUNDARY_SPACE : BOUNDARY_NONE);
        run = text.data;
    }
    add_visible(writer, slice_between(run, text.data));
}

static const char *attribute_of(const GumboElement *element, const char *name)
{
    const GumboAttribute *attribute = gumbo_get_attribute(&element->attributes, name);
    return attribute ? attribute->value : NULL;
}

static bool has_hiding_style(const GumboElement *element)
{
    const char *style = attribute_of(element, "style");
    for (struct slice rest = slice_of(style ? style : ""); rest.length > 0;) {
        struct slice declaration = slice_split(&rest, ';');
        struct slice name = slice_trim(slice_split(&declaration, ':'));
        struct slice value = slice_trim(slice_split(&declaration, '!'));
        if ((slice_is_any_case(name, "display") && slice_is_any_case(value, "none")) ||
            (slice_is_any_case(name, "visibility") && slice_is_any_case(value, "hidden")))
            return true;
    }
    return false;
}

/* Whether the element takes no room on the page. */
static bool is_hidden(const GumboElement *element)
{
    /* The readings in <rt> would split the Japanese word that they stand above. */
    static const bool is_never_shown[GUMBO_TAG_LAST + 1] = {
        [GUMBO_TAG_DATALIST] = true, [GUMBO_TAG_DESC] = true,     [GUMBO_TAG_NOEMBED] = true,
        [GUMBO_TAG_NOFRAMES] = true, [GUMBO_TAG_NOSCRIPT] = true, [GUMBO_TAG_RP] = true,
        [GUMBO_TAG_RT] = true,       [GUMBO_TAG_SCRIPT] = true,   [GUMBO_TAG_STYLE] = true,
        [GUMBO_TAG_TITLE] = true,
    };
    if (is_never_shown[element->tag])
        return true;
    /* A page that hides all of itself is shown by its script, once that has loaded. */
    if (element->tag == GUMBO_TAG_HTML || element->tag == GUMBO_TAG_BODY)
        return false;
    const char *hidden = attribute_of(element, "hidden");
    return (hidden && strcasecmp(hidden, "until-found") != 0) || has_hiding_style(element);
}

/* Whether the element is a box whose children are not text of the page. It still separates the
 * words on either side. */
static bool is_opaque(const GumboElement *element)
{
    GumboTag tag = element->tag;
    return tag == GUMBO_TAG_AUDIO || tag == GUMBO_TAG_CANVAS || tag == GUMBO_TAG_IFRAME ||
           tag == GUMBO_TAG_OPTION || tag == GUMBO_TAG_SELECT || tag == GUMBO_TAG_VIDEO;
}

/* Returns the text on an <input> that is a button, or else nothing. */
static struct slice button_label(const GumboElement *input)
{
    const char *type = attribute_of(input, "type");
    const char *value = attribute_of(input, "value");
    bool is_button = type && (strcasecmp(type, "submit") == 0 || strcasecmp(type, "button") == 0 ||
                              strcasecmp(type, "reset") == 0);
    return slice_of(is_button && value ? value : "");
}

static enum boundary boundary_around(const GumboElement *element)
{
    /* clang-format off */
    switch (element->tag) {
    case GUMBO_TAG_ADDRESS: case GUMBO_TAG_ARTICLE: case GUMBO_TAG_ASIDE:
    case GUMBO_TAG_BLOCKQUOTE: case GUMBO_TAG_CAPTION: case GUMBO_TAG_CENTER: case GUMBO_TAG_DD:
    case GUMBO_TAG_DETAILS: case GUMBO_TAG_DIR: case GUMBO_TAG_DIV: case GUMBO_TAG_DL:
    case GUMBO_TAG_DT: case GUMBO_TAG_FIELDSET: case GUMBO_TAG_FIGCAPTION:
    case GUMBO_TAG_FIGURE: case GUMBO_TAG_FOOTER: case GUMBO_TAG_FORM: case GUMBO_TAG_H1:
    case GUMBO_TAG_H2: case GUMBO_TAG_H3: case GUMBO_TAG_H4: case GUMBO_TAG_H5:
    case GUMBO_TAG_H6: case GUMBO_TAG_HEADER: case GUMBO_TAG_HGROUP: case GUMBO_TAG_HR:
    case GUMBO_TAG_LEGEND: case GUMBO_TAG_LI: case GUMBO_TAG_LISTING: case GUMBO_TAG_MAIN:
    case GUMBO_TAG_MENU: case GUMBO_TAG_NAV: case GUMBO_TAG_OL: case GUMBO_TAG_P:
    case GUMBO_TAG_PLAINTEXT: case GUMBO_TAG_PRE: case GUMBO_TAG_SECTION:
    case GUMBO_TAG_SUMMARY: case GUMBO_TAG_TABLE: case GUMBO_TAG_TD: case GUMBO_TAG_TEXTAREA:
    case GUMBO_TAG_TH: case GUMBO_TAG_TR: case GUMBO_TAG_UL: case GUMBO_TAG_XMP:
        return BOUNDARY_BLOCK;
    case GUMBO_TAG_BR: case GUMBO_TAG_BUTTON: case GUMBO_TAG_IMG: case GUMBO_TAG_INPUT:
    case GUMBO_TAG_LABEL: case GUMBO_TAG_Q: case GUMBO_TAG_SVG: case GUMBO_TAG_UNKNOWN:
        return BOUNDARY_SPACE;
    case GUMBO_TAG_SUP:
        return BOUNDARY_ITEM;
    default:
        return element->tag_namespace == GUMBO_NAMESPACE_HTML ? BOUNDARY_INLINE : BOUNDARY_SPACE;
    }
    /* clang-format on */
}

static bool is_element(const GumboNode *node, GumboTag tag)
{
    return node && node->type == GUMBO_NODE_ELEMENT && node->v.element.tag == tag &&
           node->v.element.tag_namespace == GUMBO_NAMESPACE_HTML;
}

static bool is_text(const GumboNode *node)
{
    return node->type == GUMBO_NODE_TEXT || node->type == GUMBO_NODE_WHITESPACE ||
           node->type == GUMBO_NODE_CDATA;
}

static const GumboNode *child_of(const GumboNode *parent, size_t number)
{
    const GumboVector *children = &parent->v.element.children;
    return number < children->length ? children->data[number] : NULL;
}

/* Two links in a row are items of a menu, which a style sheet sets apart. */
static enum boundary boundary_after_sibling(const GumboNode *element)
{
    size_t number = element->index_within_parent;
    const GumboNode *sibling = number > 0 ? child_of(element->parent, number - 1) : NULL;
    if (is_element(sibling, GUMBO_TAG_A) && is_element(element, GUMBO_TAG_A))
        return BOUNDARY_SPACE;
    return sibling && sibling->type == GUMBO_NODE_ELEMENT ? BOUNDARY_ITEM : BOUNDARY_NONE;
}

/* Adds what a node shows before its children. Returns whether those are visible. */
static bool enter(const GumboNode *node, struct writer *body, struct text *title)
{
    if (is_text(node))
        add_text(body, slice_of(node->v.text.text));
    if (is_element(node, GUMBO_TAG_TITLE) && title->length == 0) {
        const GumboNode *content = child_of(node, 0);
        if (content && is_text(content))
            add_text(&(struct writer){.out = title}, slice_of(content->v.text.text));
    }
    if (node->type != GUMBO_NODE_ELEMENT || is_hidden(&node->v.element))
        return false;
    const GumboElement *element = &node->v.element;
    add_boundary(body, is_opaque(element) ? BOUNDARY_SPACE : boundary_around(element));
    add_boundary(body, boundary_after_sibling(node));
    if (is_element(node, GUMBO_TAG_INPUT))
        add_text(body, button_label(element));
    return !is_opaque(element);
}

/* Walks the tree without recursion, since a page may nest its tags to any depth. */
bool page_text_from_html(const GumboNode *root, struct page_text *page)
{
    struct writer body = {.out = &page->body};
    const GumboNode *parent = root;
    for (size_t next = 0;;) {
        const GumboNode *node = child_of(parent, next++);
        if (node && enter(node, &body, &page->title)) {
            parent = node;
            next = 0;
        } else if (!node && parent != root) {
            add_boundary(&body, boundary_around(&parent->v.element));
            next = parent->index_within_parent + 1;
            parent = parent->parent;
        } else if (!node) {
            return !page->title.failed && !page->body.failed;
        }
    }
}

/* A blank line ends a paragraph. */
bool page_text_from_plain(struct slice utf8, struct page_text *page)
{
    struct writer body = {.out = &page->body};
    while (utf8.length > 0) {
        struct slice line = slice_trim(slice_split(&utf8, '\n'));
        add_boundary(&body, line.length > 0 ? BOUNDARY_SPACE : BOUNDARY_BLOCK);
        add_text(&body, line);
    }
    return !page->body.failed;
}

void page_text_free(struct page_text *page)
{
    text_free(&page->title);
    text_free(&page->body);
}
