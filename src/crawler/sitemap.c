#include "crawler/sitemap.h"

#include "base/scan.h"
#include "base/text_file.h"
#include "crawler/entities.h"
#include "crawler/gunzip.h"

#define NOT_A_SITEMAP "it is not a sitemap; give a <urlset>, a <sitemapindex> or a URL on each line"

/* A page's <loc> is at depth 3, as in <urlset><url><loc>. An image's <loc> is deeper. */
#define DEPTH_OF_LOCATION 3

struct sitemap_parser {
    struct slice rest;
    size_t depth;
    bool has_root;
    enum sitemap_entry kind;
    bool is_in_location;
    struct text location;
    sitemap_callback *on_entry;
    void *context;
};

static struct slice parse_local_name(struct slice *rest)
{
    struct slice name = scan_until(rest, BLANKS "/>:");
    return scan_skip(rest, ":") ? scan_until(rest, BLANKS "/>") : name;
}

/* Returns whether the tag closes itself. */
static bool skip_attributes(struct slice *rest)
{
    while (scan_until(rest, "\"'/>"), rest->length > 0 && !scan_skip(rest, ">")) {
        if (scan_skip(rest, "/>"))
            return true;
        char mark = scan_take(rest, 1).data[0];
        if (mark != '/')
            scan_past(rest, mark == '"' ? "\"" : "'");
    }
    return false;
}

static bool open_element(struct sitemap_parser *parser)
{
    struct slice name = parse_local_name(&parser->rest);
    if (parser->depth == 0) {
        parser->kind = slice_is(name, "sitemapindex") ? SITEMAP_NESTED : SITEMAP_PAGE;
        parser->has_root = parser->kind == SITEMAP_NESTED || slice_is(name, "urlset");
    }
    if (!skip_attributes(&parser->rest) && ++parser->depth == DEPTH_OF_LOCATION) {
        parser->is_in_location = slice_is(name, "loc");
        text_truncate(&parser->location, 0);
    }
    return parser->has_root;
}

static void close_element(struct sitemap_parser *parser)
{
    scan_past(&parser->rest, ">");
    if (parser->depth == DEPTH_OF_LOCATION && parser->is_in_location) {
        struct slice location = text_file_trim(text_slice(&parser->location));
        if (location.length > 0 && !parser->location.failed)
            parser->on_entry(parser->kind, location, parser->context);
        parser->is_in_location = false;
    }
    parser->depth -= parser->depth > 0;
}

/* Returns false if the root element is not that of a sitemap. */
static bool read_token(struct sitemap_parser *parser)
{
    struct slice *rest = &parser->rest;
    if (scan_skip(rest, "<!--")) {
        scan_past(rest, "-->");
    } else if (scan_skip(rest, "<![CDATA[")) {
        struct slice literal = scan_past(rest, "]]>");
        if (parser->is_in_location)
            text_add(&parser->location, literal);
    } else if (scan_skip(rest, "<?")) {
        scan_past(rest, "?>");
    } else if (scan_skip(rest, "<!")) {
        scan_past(rest, ">");
    } else if (scan_skip(rest, "</")) {
        close_element(parser);
    } else if (scan_skip(rest, "<")) {
        return open_element(parser);
    } else {
        struct slice characters = scan_until(rest, "<");
        if (parser->is_in_location)
            entities_decode(characters, &parser->location);
    }
    return true;
}

static const char *read_xml(struct slice xml, sitemap_callback *on_entry, void *context)
{
    struct sitemap_parser parser = {.rest = xml, .on_entry = on_entry, .context = context};
    while (parser.rest.length > 0 && read_token(&parser))
        continue;
    const char *problem = parser.location.failed ? "out of memory"
                          : !parser.has_root     ? NOT_A_SITEMAP
                          : parser.depth > 0     ? "it is cut short; generate it again"
                                                 : NULL;
    text_free(&parser.location);
    return problem;
}

static const char *read_lines(struct slice rest, sitemap_callback *on_entry, void *context)
{
    bool has_url = false;
    while (rest.length > 0) {
        struct slice line = text_file_trim(text_file_take_line(&rest));
        struct slice start = line;
        if (line.length == 0 || line.data[0] == '#')
            continue;
        has_url = has_url || scan_skip(&start, "http://") || scan_skip(&start, "https://");
        if (!has_url)
            break;
        on_entry(SITEMAP_PAGE, line, context);
    }
    return has_url ? NULL : NOT_A_SITEMAP;
}

static const char *read_plain(struct text *plain, sitemap_callback *on_entry, void *context)
{
    const char *problem = text_file_decode(plain);
    if (problem)
        return problem;
    struct slice text = text_file_trim(text_slice(plain));
    return slice_starts_with(text, "<") ? read_xml(text, on_entry, context)
                                        : read_lines(text, on_entry, context);
}

const char *sitemap_read(struct slice bytes, sitemap_callback *on_entry, void *context)
{
    struct text plain = {0};
    enum gunzip_status status = GUNZIP_DONE;
    if (is_gzip(bytes))
        status = gunzip(bytes, MAX_SITEMAP_SIZE, &plain);
    else
        text_add(&plain, bytes);
    const char *problem = status == GUNZIP_DONE ? read_plain(&plain, on_entry, context)
                          : status == GUNZIP_TOO_LARGE
                              ? "it unpacks to over 50 MiB; split it, under an index"
                              : "its gzip is damaged; generate it again";
    text_free(&plain);
    return problem;
}
