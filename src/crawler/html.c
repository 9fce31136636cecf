#include "crawler/html.h"

#include "base/scan.h"
#include "crawler/entities.h"
#include "crawler/tags.h"
#include "http/url.h"

static const struct url_attribute {
    const char *tag;
    const char *attribute;
    bool is_srcset; /* a list of images, as in "a.png 1x, b.png 2x" */
} url_attributes[] = {
    {"a", "href", false},          {"area", "href", false},  {"link", "href", false},
    {"link", "imagesrcset", true}, {"script", "src", false}, {"img", "src", false},
    {"img", "srcset", true},       {"source", "src", false}, {"source", "srcset", true},
    {"iframe", "src", false},      {"frame", "src", false},  {"embed", "src", false},
    {"audio", "src", false},       {"video", "src", false},  {"video", "poster", false},
    {"track", "src", false},
};

struct html_parser {
    struct text base;
    struct text value;
    struct text url;
    bool failed;
    void (*on_link)(struct slice link, void *context);
    void *context;
};

static bool read_value(struct html_parser *parser, const struct tag *tag, const char *attribute)
{
    struct slice raw;
    if (!tag_attribute(tag, attribute, &raw))
        return false;
    text_clear(&parser->value);
    entities_decode(raw, &parser->value);
    parser->failed |= parser->value.failed;
    return !parser->value.failed;
}

/* The first <base href> applies to the whole page, even to the links before it. */
static void find_base(struct html_parser *parser, struct slice html, struct slice url)
{
    struct tags tags = {.rest = html};
    for (struct tag tag; tags_next(&tags, &tag);) {
        if (!slice_is_any_case(tag.name, "base") || !read_value(parser, &tag, "href"))
            continue;
        if (!url_resolve(url, text_slice(&parser->value), &parser->base))
            text_truncate(&parser->base, 0);
        return;
    }
    text_add(&parser->base, url);
}

static void emit_url(struct html_parser *parser, struct slice reference)
{
    if (slice_trim(reference).length > 0 &&
        url_resolve(text_slice(&parser->base), reference, &parser->url))
        parser->on_link(text_slice(&parser->url), parser->context);
    parser->failed |= parser->url.failed;
}

static void skip_descriptors(struct slice *rest)
{
    while (scan_until(rest, ",("), scan_skip(rest, "("))
        scan_past(rest, ")");
}

/* In a srcset, a comma at the end of a URL separates two images. A comma inside a URL does not. */
static void emit_srcset(struct html_parser *parser, struct slice rest)
{
    while (scan_while(&rest, BLANKS ","), rest.length > 0) {
        struct slice reference = scan_until(&rest, BLANKS);
        if (reference.data[reference.length - 1] != ',')
            skip_descriptors(&rest);
        while (reference.data[reference.length - 1] == ',')
            reference.length--;
        emit_url(parser, reference);
    }
}

static bool is_not_for_fetching(const struct tag *tag)
{
    static const char *const relations[] = {"nofollow", "preconnect", "dns-prefetch", "pingback"};
    struct slice rest;
    if (!tag_attribute(tag, "rel", &rest))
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

static void read_tag(struct html_parser *parser, const struct tag *tag)
{
    for (const struct url_attribute *each = url_attributes;
         each < url_attributes + LENGTH_OF(url_attributes); each++) {
        if (!slice_is_any_case(tag->name, each->tag) || is_not_for_fetching(tag) ||
            !read_value(parser, tag, each->attribute))
            continue;
        if (each->is_srcset)
            emit_srcset(parser, text_slice(&parser->value));
        else
            emit_url(parser, text_slice(&parser->value));
    }
}

bool html_links(struct slice html, struct slice url,
                void (*on_link)(struct slice link, void *context), void *context)
{
    struct html_parser parser = {.on_link = on_link, .context = context};
    find_base(&parser, html, url);
    struct tags tags = {.rest = html};
    for (struct tag tag; tags_next(&tags, &tag);)
        read_tag(&parser, &tag);
    bool ok = !parser.failed && !parser.base.failed;
    text_free(&parser.base);
    text_free(&parser.value);
    text_free(&parser.url);
    return ok;
}
