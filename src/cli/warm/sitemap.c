#include "cli/warm/sitemap.h"

#include "base/scan.h"
#include "base/text_file.h"
#include "cli/warm/entities.h"
#include "cli/warm/gunzip.h"

#define NOT_A_SITEMAP "it is not a sitemap; give a <urlset>, a <sitemapindex> or a URL on each line"

/* As in urlset, url, loc. An image's loc lies deeper. */
#define DEPTH_OF_LOCATION 3

struct reading {
    struct slice rest;
    size_t depth;
    bool has_root;
    enum sitemap_entry kind;
    bool is_in_location;
    struct text location;
    sitemap_taker *take;
    void *context;
};

static struct slice take_local_name(struct slice *rest)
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

static bool open_element(struct reading *reading)
{
    struct slice name = take_local_name(&reading->rest);
    if (reading->depth == 0) {
        reading->kind = slice_is(name, "sitemapindex") ? SITEMAP_NESTED : SITEMAP_PAGE;
        reading->has_root = reading->kind == SITEMAP_NESTED || slice_is(name, "urlset");
    }
    if (!skip_attributes(&reading->rest) && ++reading->depth == DEPTH_OF_LOCATION) {
        reading->is_in_location = slice_is(name, "loc");
        text_truncate(&reading->location, 0);
    }
    return reading->has_root;
}

static void close_element(struct reading *reading)
{
    scan_past(&reading->rest, ">");
    if (reading->depth == DEPTH_OF_LOCATION && reading->is_in_location) {
        struct slice location = text_file_trim(text_slice(&reading->location));
        if (location.length > 0 && !reading->location.failed)
            reading->take(reading->kind, location, reading->context);
        reading->is_in_location = false;
    }
    reading->depth -= reading->depth > 0;
}

/* False at a root that is no sitemap's. */
static bool read_piece(struct reading *reading)
{
    struct slice *rest = &reading->rest;
    if (scan_skip(rest, "<!--")) {
        scan_past(rest, "-->");
    } else if (scan_skip(rest, "<![CDATA[")) {
        struct slice literal = scan_past(rest, "]]>");
        if (reading->is_in_location)
            text_add(&reading->location, literal);
    } else if (scan_skip(rest, "<?")) {
        scan_past(rest, "?>");
    } else if (scan_skip(rest, "<!")) {
        scan_past(rest, ">");
    } else if (scan_skip(rest, "</")) {
        close_element(reading);
    } else if (scan_skip(rest, "<")) {
        return open_element(reading);
    } else {
        struct slice characters = scan_until(rest, "<");
        if (reading->is_in_location)
            entities_decode(characters, &reading->location);
    }
    return true;
}

static const char *read_xml(struct slice xml, sitemap_taker *take, void *context)
{
    struct reading reading = {.rest = xml, .take = take, .context = context};
    while (reading.rest.length > 0 && read_piece(&reading))
        continue;
    const char *problem = reading.location.failed ? "out of memory"
                          : !reading.has_root     ? NOT_A_SITEMAP
                          : reading.depth > 0     ? "it is cut short; generate it again"
                                                  : NULL;
    text_free(&reading.location);
    return problem;
}

static const char *read_lines(struct slice rest, sitemap_taker *take, void *context)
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
        take(SITEMAP_PAGE, line, context);
    }
    return has_url ? NULL : NOT_A_SITEMAP;
}

static const char *read_plain(struct text *plain, sitemap_taker *take, void *context)
{
    const char *problem = text_file_decode(plain);
    if (problem)
        return problem;
    struct slice text = text_file_trim(text_slice(plain));
    return slice_starts_with(text, "<") ? read_xml(text, take, context)
                                        : read_lines(text, take, context);
}

const char *sitemap_read(struct slice bytes, sitemap_taker *take, void *context)
{
    struct text plain = {0};
    enum gunzip_status status = GUNZIP_DONE;
    if (is_gzip(bytes))
        status = gunzip(bytes, LARGEST_SITEMAP, &plain);
    else
        text_add(&plain, bytes);
    const char *problem = status == GUNZIP_DONE ? read_plain(&plain, take, context)
                          : status == GUNZIP_TOO_LARGE
                              ? "it unpacks to over 50 MiB; split it, under an index"
                              : "its gzip is damaged; generate it again";
    text_free(&plain);
    return problem;
}
