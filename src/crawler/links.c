#include "crawler/links.h"

#include "base/scan.h"
#include "crawler/html.h"
#include "http/url.h"

static const struct url_attribute {
    const char *name;
    GumboTag tag;
    bool is_srcset; /* a list of images, as in "a.png 1x, b.png 2x" */
} url_attributes[] = {
    {"href", GUMBO_TAG_A, false},       {"href", GUMBO_TAG_AREA, false},
    {"href", GUMBO_TAG_LINK, false},    {"imagesrcset", GUMBO_TAG_LINK, true},
    {"src", GUMBO_TAG_SCRIPT, false},   {"src", GUMBO_TAG_IMG, false},
    {"srcset", GUMBO_TAG_IMG, true},    {"src", GUMBO_TAG_SOURCE, false},
    {"srcset", GUMBO_TAG_SOURCE, true}, {"src", GUMBO_TAG_IFRAME, false},
    {"src", GUMBO_TAG_FRAME, false},    {"src", GUMBO_TAG_EMBED, false},
    {"src", GUMBO_TAG_AUDIO, false},    {"src", GUMBO_TAG_VIDEO, false},
    {"poster", GUMBO_TAG_VIDEO, false}, {"src", GUMBO_TAG_TRACK, false},
};

static bool read_attribute(const GumboNode *element, const char *name, struct slice *value)
{
    const GumboAttribute *attribute = gumbo_get_attribute(&element->v.element.attributes, name);
    if (attribute)
        *value = slice_of(attribute->value);
    return attribute != NULL;
}

/* The first <base href> applies even to the links before it. */
static void find_base(struct link_finder *finder, const GumboNode *element)
{
    for (; element && !finder->has_base; element = html_next_element(element)) {
        struct slice href;
        if (element->v.element.tag != GUMBO_TAG_BASE || !read_attribute(element, "href", &href))
            continue;
        finder->has_base = true;
        if (!url_resolve(finder->page_url, href, &finder->base))
            text_truncate(&finder->base, 0);
        finder->failed |= finder->base.failed;
    }
}

static void emit_url(struct link_finder *finder, struct slice reference)
{
    struct slice base = finder->has_base ? text_slice(&finder->base) : finder->page_url;
    if (slice_trim(reference).length > 0 && url_resolve(base, reference, &finder->link))
        finder->on_link(text_slice(&finder->link), finder->context);
    finder->failed |= finder->link.failed;
}

static void skip_descriptors(struct slice *rest)
{
    while (scan_until(rest, ",("), scan_skip(rest, "("))
        scan_past(rest, ")");
}

/* In a srcset, a comma at the end of a URL separates two images. A comma inside a URL does not. */
static void emit_srcset(struct link_finder *finder, struct slice rest)
{
    while (scan_while(&rest, BLANKS ","), rest.length > 0) {
        struct slice reference = scan_until(&rest, BLANKS);
        if (reference.data[reference.length - 1] != ',')
            skip_descriptors(&rest);
        while (reference.data[reference.length - 1] == ',')
            reference.length--;
        emit_url(finder, reference);
    }
}

static bool is_not_for_fetching(const GumboNode *element)
{
    static const char *const relations[] = {"nofollow", "preconnect", "dns-prefetch", "pingback"};
    struct slice rest;
    if (!read_attribute(element, "rel", &rest))
        return false;
    while (scan_while(&rest, BLANKS), rest.length > 0) {
        struct slice relation = scan_until(&rest, BLANKS);
        for (size_t i = 0; i < LENGTH_OF(relations); i++) {
            if (slice_is_any_case(relation, relations[i]))
                return true;
        }
    }
    return false;
}

static void read_element(struct link_finder *finder, const GumboNode *element)
{
    for (const struct url_attribute *each = url_attributes;
         each < url_attributes + LENGTH_OF(url_attributes); each++) {
        struct slice value;
        if (element->v.element.tag != each->tag || !read_attribute(element, each->name, &value) ||
            is_not_for_fetching(element))
            continue;
        if (each->is_srcset)
            emit_srcset(finder, value);
        else
            emit_url(finder, value);
    }
}

void links_find(struct link_finder *finder, const GumboNode *root)
{
    find_base(finder, root);
    for (const GumboNode *element = root; element; element = html_next_element(element))
        read_element(finder, element);
}

void link_finder_free(struct link_finder *finder)
{
    text_free(&finder->base);
    text_free(&finder->link);
}
