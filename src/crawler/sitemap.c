#include "crawler/sitemap.h"

#include <errno.h>
#include <libxml/parser.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/scan.h"
#include "base/text_file.h"
#include "crawler/xml_mend.h"

#define NOT_A_SITEMAP "it is not a sitemap; give a <urlset>, a <sitemapindex> or a URL on each line"

/* xml_mend adds an element around the root. A page's <loc> is two levels below the root, as in
 * <urlset><url><loc>. An image's <loc> is deeper. */
#define DEPTH_OF_ROOT 2
#define DEPTH_OF_LOCATION 4

/* These two bound libxml2's memory, and its time, which is quadratic in a tag's attributes. */
#define MAX_DEPTH 256
#define MAX_BETWEEN_TAGS ((size_t)256 << 10)

#define CHUNK_SIZE 16384

struct sitemap_parser {
    size_t depth;
    size_t bytes_since_tag;
    bool has_root;
    bool has_ended; /* the input has, so any further error means that the document has not */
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
    if (++parser->depth < DEPTH_OF_ROOT)
        return;
    if (parser->depth == DEPTH_OF_ROOT) {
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
    /* The caller refuses a URL that is not UTF-8, and goes on with the next. */
    for (size_t i = 0; i < parser->location.length; i++) {
        if (parser->location.data[i] == XML_BAD_CHARACTER)
            parser->location.data[i] = '\xff';
    }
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
    bool is_entity = error->code == XML_ERR_UNDECLARED_ENTITY;
    if (parser->has_ended)
        note_problem(parser, "it is cut short; generate it again");
    else
        text_printf(parser->problem, "line %d is not valid XML (%.*s); %s", error->line,
                    (int)slice_length_before(message, "\n"), message.data,
                    is_entity ? "write the entity out, or write & as &amp;" : "generate it again");
}

static void feed(struct sitemap_parser *parser, xmlParserCtxt *xml, struct slice document)
{
    struct text chunk = {0};
    struct xml_mender mender = xml_mend_start(document, &chunk);
    while (mender.rest.length > 0 && parser->bytes_since_tag <= MAX_BETWEEN_TAGS &&
           !has_problem(parser)) {
        xml_mend(&mender, CHUNK_SIZE, &chunk);
        parser->bytes_since_tag += chunk.length;
        if (chunk.failed)
            note_problem(parser, "out of memory");
        else
            xmlParseChunk(xml, text_string(&chunk), (int)chunk.length, false);
        text_truncate(&chunk, 0);
    }
    if (mender.rest.length > 0)
        note_problem(parser, "it has over 256 KiB between two tags; generate it again");
    parser->has_ended = true;
    if (!has_problem(parser))
        xmlParseChunk(xml, XML_MENDED_END, strlen(XML_MENDED_END), true);
    text_free(&chunk);
}

/* libxml2 is given no DTD, and the handler has no callback for one, so no entity is loaded. */
static void read_xml(struct sitemap_parser *parser, struct slice document)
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
    xmlCtxtUseOptions(xml, XML_PARSE_NONET);
    /* The cast is for versions before 2.12, whose callback takes an error that is not const. */
    xmlSetStructuredErrorFunc(parser, (xmlStructuredErrorFunc)on_error);
    feed(parser, xml, document);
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
        read_xml(&parser, text_slice(bytes));
    else if (!fault)
        fault = read_lines(text, on_entry, context);
    if (fault)
        note_problem(&parser, fault);
    text_free(&parser.location);
    return !has_problem(&parser);
}
