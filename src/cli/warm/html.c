#include "cli/warm/html.h"

#include "base/scan.h"
#include "cli/warm/entities.h"
#include "cli/warm/tags.h"
#include "http/url.h"

static const struct place {
    const char *tag;
    const char *attribute;
    bool is_set; /* of images, as in "a.png 1x, b.png 2x" */
} places[] = {
    {"a", "href", false},          {"area", "href", false},  {"link", "href", false},
    {"link", "imagesrcset", true}, {"script", "src", false}, {"img", "src", false},
    {"img", "srcset", true},       {"source", "src", false}, {"source", "srcset", true},
    {"iframe", "src", false},      {"frame", "src", false},  {"embed", "src", false},
    {"audio", "src", false},       {"video", "src", false},  {"video", "poster", false},
    {"track", "src", false},
};

struct reading {
    struct text base;
    struct text value;
    struct text link;
    bool failed;
    void (*take)(struct slice link, void *context);
    void *context;
};

static bool read_value(struct reading *reading, const struct tag *tag, const char *attribute)
{
    struct slice raw;
    if (!tag_attribute(tag, attribute, &raw))
        return false;
    text_clear(&reading->value);
    entities_decode(raw, &reading->value);
    reading->failed |= reading->value.failed;
    return !reading->value.failed;
}

/* The first one holds for the whole page, even for the links before it. */
static void find_base(struct reading *reading, struct slice html, struct slice url)
{
    struct tags tags = {.rest = html};
    for (struct tag tag; tags_next(&tags, &tag);) {
        if (!slice_is_any_case(tag.name, "base") || !read_value(reading, &tag, "href"))
            continue;
        if (!url_resolve(url, text_slice(&reading->value), &reading->base))
            text_truncate(&reading->base, 0);
        return;
    }
    text_add(&reading->base, url);
}

static void offer(struct reading *reading, struct slice reference)
{
    if (slice_trim(reference).length > 0 &&
        url_resolve(text_slice(&reading->base), reference, &reading->link))
        reading->take(text_slice(&reading->link), reading->context);
    reading->failed |= reading->link.failed;
}

static void skip_descriptors(struct slice *rest)
{
    while (scan_until(rest, ",("), scan_skip(rest, "("))
        scan_past(rest, ")");
}

/* A comma within a URL parts nothing; one at its end does. */
static void offer_set(struct reading *reading, struct slice rest)
{
    while (scan_while(&rest, BLANKS ","), rest.length > 0) {
        struct slice reference = scan_until(&rest, BLANKS);
        if (reference.data[reference.length - 1] != ',')
            skip_descriptors(&rest);
        while (reference.data[reference.length - 1] == ',')
            reference.length--;
        offer(reading, reference);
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

static void read_tag(struct reading *reading, const struct tag *tag)
{
    for (const struct place *place = places; place < places + LENGTH_OF(places); place++) {
        if (!slice_is_any_case(tag->name, place->tag) || is_not_for_fetching(tag) ||
            !read_value(reading, tag, place->attribute))
            continue;
        if (place->is_set)
            offer_set(reading, text_slice(&reading->value));
        else
            offer(reading, text_slice(&reading->value));
    }
}

bool html_links(struct slice html, struct slice url, void (*take)(struct slice link, void *context),
                void *context)
{
    struct reading reading = {.take = take, .context = context};
    find_base(&reading, html, url);
    struct tags tags = {.rest = html};
    for (struct tag tag; tags_next(&tags, &tag);)
        read_tag(&reading, &tag);
    bool ok = !reading.failed && !reading.base.failed;
    text_free(&reading.base);
    text_free(&reading.value);
    text_free(&reading.link);
    return ok;
}
