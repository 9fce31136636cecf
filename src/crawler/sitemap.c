#include "crawler/sitemap.h"

#include <errno.h>
#include <libxml/parser.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/scan.h"
#include "base/text_file.h"
#include "base/utf8.h"

#define NOT_A_SITEMAP "it is not a sitemap; give a <urlset>, a <sitemapindex> or a URL on each line"

/* A page's <loc> is at depth 3, as in <urlset><url><loc>. An image's <loc> is deeper. */
#define DEPTH_OF_LOCATION 3

/* These two bound libxml2's memory, and its time, which is quadratic in a tag's attributes. */
#define MAX_DEPTH 256
#define MAX_BETWEEN_TAGS ((size_t)256 << 10)

#define CHUNK_SIZE 16384

struct sitemap_parser {
    size_t depth;
    size_t bytes_since_tag;
    bool has_root;
    const char *early_end; /* once the input has ended, what to say if the document has not */
    enum sitemap_entry kind;
    bool is_in_location;
    struct text location;
    sitemap_callback *on_entry;
    void *context;
    struct text *problem;
};

static bool has_problem(const struct sitemap_parser *parser)
{
    return parser->problem->length > 0 || parser->problem->failed;
}

static void note_problem(struct sitemap_parser *parser, const char *problem)
{
    if (!has_problem(parser))
        text_add_string(parser->problem, problem);
}

static void on_start_tag(void *context, const xmlChar *local_name, UNUSED const xmlChar *prefix,
                         UNUSED const xmlChar *uri, UNUSED int namespace_count,
                         UNUSED const xmlChar **namespaces, UNUSED int attribute_count,
                         UNUSED int default_count, UNUSED const xmlChar **attributes)
{
    struct sitemap_parser *parser = context;
    struct slice name = slice_of((const char *)local_name);
    parser->bytes_since_tag = 0;
    if (++parser->depth == 1) {
        parser->kind = slice_is(name, "sitemapindex") ? SITEMAP_NESTED : SITEMAP_PAGE;
        parser->has_root = parser->kind == SITEMAP_NESTED || slice_is(name, "urlset");
    }
    if (!parser->has_root || parser->depth > MAX_DEPTH)
        note_problem(parser, NOT_A_SITEMAP);
    if (parser->depth == DEPTH_OF_LOCATION) {
        parser->is_in_location = slice_is(name, "loc");
        text_truncate(&parser->location, 0);
    }
}

static void on_end_tag(void *context, UNUSED const xmlChar *local_name,
                       UNUSED const xmlChar *prefix, UNUSED const xmlChar *uri)
{
    struct sitemap_parser *parser = context;
    if (parser->depth-- != DEPTH_OF_LOCATION || !parser->is_in_location)
        return;
    parser->is_in_location = false;
    if (parser->location.failed)
        note_problem(parser, "out of memory");
    struct slice location = text_file_trim(text_slice(&parser->location));
    if (location.length > 0 && !has_problem(parser))
        parser->on_entry(parser->kind, location, parser->context);
}

static void on_text(void *context, const xmlChar *text, int length)
{
    struct sitemap_parser *parser = context;
    if (parser->is_in_location && parser->depth == DEPTH_OF_LOCATION)
        text_add(&parser->location, (struct slice){(const char *)text, length});
}

/* An undeclared prefix, as in <image:image>, does no harm. */
static void on_error(void *context, const xmlError *error)
{
    struct sitemap_parser *parser = context;
    if (error->level == XML_ERR_WARNING || error->domain == XML_FROM_NAMESPACE ||
        has_problem(parser))
        return;
    struct slice message = slice_trim(slice_of(error->message ? error->message : "out of memory"));
    bool is_ampersand = error->code == XML_ERR_ENTITYREF_SEMICOL_MISSING ||
                        error->code == XML_ERR_UNDECLARED_ENTITY ||
                        error->code == XML_WAR_UNDECLARED_ENTITY;
    /* After a bare &, libxml2 waits for a semicolon, and may report it only at the end. */
    if (parser->early_end && !is_ampersand)
        note_problem(parser, parser->early_end);
    else
        text_printf(parser->problem, "line %d is not valid XML (%.*s); %s", error->line,
                    (int)slice_length_before(message, "\n"), message.data,
                    is_ampersand ? "write & as &amp;" : "generate it again");
}

/* The handler has no callback for entities or DTDs, so libxml2 expands and loads none. */
static void read_xml(struct sitemap_parser *parser, struct slice rest)
{
    xmlSAXHandler handler = {.initialized = XML_SAX2_MAGIC,
                             .startElementNs = on_start_tag,
                             .endElementNs = on_end_tag,
                             .characters = on_text,
                             .cdataBlock = on_text};
    xmlParserCtxt *xml = xmlCreatePushParserCtxt(&handler, parser, NULL, 0, NULL);
    if (!xml) {
        note_problem(parser, "out of memory");
        return;
    }
    /* An editor that saves in another encoding leaves the declaration as it was. */
    xmlCtxtUseOptions(xml, XML_PARSE_NONET | (utf8_is_valid(rest) ? XML_PARSE_IGNORE_ENC : 0));
    /* The cast is for versions before 2.12, whose callback takes an error that is not const. */
    xmlSetStructuredErrorFunc(parser, (xmlStructuredErrorFunc)on_error);
    while (rest.length > 0 && parser->bytes_since_tag <= MAX_BETWEEN_TAGS && !has_problem(parser)) {
        struct slice chunk = scan_take(&rest, CHUNK_SIZE);
        parser->bytes_since_tag += chunk.length;
        xmlParseChunk(xml, chunk.data, (int)chunk.length, false);
    }
    parser->early_end = rest.length > 0 ? "it has over 256 KiB between two tags; generate it again"
                                        : "it is cut short; generate it again";
    xmlParseChunk(xml, NULL, 0, true);
    if (rest.length > 0)
        note_problem(parser, parser->early_end);
    if (!parser->has_root)
        note_problem(parser, NOT_A_SITEMAP);
    xmlSetStructuredErrorFunc(NULL, NULL);
    xmlFreeDoc(xml->myDoc);
    xmlFreeParserCtxt(xml);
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

/* Returns NULL with errno on failure. zlib reads the gzip format whole only from a descriptor. */
static gzFile open_gzip(struct slice packed)
{
    int fd = memfd_create("sitemap", MFD_CLOEXEC);
    if (fd < 0)
        return NULL;
    gzFile file =
        file_write_to(fd, packed) && lseek(fd, 0, SEEK_SET) == 0 ? gzdopen(fd, "r") : NULL;
    if (!file)
        close(fd);
    return file;
}

static const char *gunzip(struct text *bytes)
{
    gzFile file = open_gzip(text_slice(bytes));
    if (!file)
        return strerror(errno);
    text_free(bytes);
    char chunk[CHUNK_SIZE];
    int length = 0;
    while (bytes->length <= MAX_SITEMAP_SIZE && !bytes->failed &&
           (length = gzread(file, chunk, sizeof chunk)) > 0)
        text_add(bytes, (struct slice){chunk, length});
    bool is_damaged = gzclose(file) != Z_OK || length < 0;
    if (bytes->length > MAX_SITEMAP_SIZE)
        return "it unpacks to over 50 MiB; split it, under an index";
    return is_damaged ? "its gzip is damaged; generate it again" : NULL;
}

bool sitemap_read(struct text *bytes, sitemap_callback *on_entry, void *context,
                  struct text *problem)
{
    struct sitemap_parser parser = {.on_entry = on_entry, .context = context, .problem = problem};
    const char *fault = slice_starts_with(text_slice(bytes), GZIP_MAGIC) ? gunzip(bytes) : NULL;
    if (!fault)
        fault = text_file_decode(bytes);
    struct slice text = text_file_trim(text_slice(bytes));
    if (!fault && slice_starts_with(text, "<"))
        read_xml(&parser, text);
    else if (!fault)
        fault = read_lines(text, on_entry, context);
    if (fault)
        note_problem(&parser, fault);
    text_free(&parser.location);
    return !has_problem(&parser);
}
