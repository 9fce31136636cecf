#include "crawler/search/charset.h"

#include <gumbo.h>
#include <stdio.h>
#include <unicode/ucnv.h>

#include "base/scan.h"
#include "base/utf8.h"

#define MAX_LABEL_LENGTH 40
/* The HTML standard wants <meta charset> in the first kilobyte, but browsers find a later one. */
#define MAX_PRESCAN_BYTES 65536
#define MAX_META_BYTES 256

/* Browsers read these labels as a wider character set than the one of that name, or ICU lacks
 * them. See https://encoding.spec.whatwg.org/#names-and-labels. ICU knows the other labels. */
static const struct {
    const char *converter;
    const char *labels;
} browser_charsets[] = {
    {"UTF-8", "unicode11utf8 unicode20utf8 x-unicode20utf8"},
    {"UTF-16LE", "utf-16 unicode ucs-2 csunicode iso-10646-ucs-2 unicodefeff"},
    {"windows-1252", "iso-8859-1 iso_8859-1:1987 latin1 l1 csisolatin1 iso-ir-100 cp819 ibm819 "
                     "us-ascii ascii ansi_x3.4-1968 x-cp1252 x-user-defined"},
    {"windows-1254", "iso-8859-9 iso_8859-9:1989 latin5 l5 csisolatin5 iso-ir-148 x-cp1254"},
    {"windows-874", "iso-8859-11 tis-620 dos-874"},
    {"windows-1250", "x-cp1250"},
    {"windows-1251", "x-cp1251"},
    {"KOI8-R", "koi"},
    {"KOI8-U", "koi8-ru"},
    {"gb18030", "gb2312 gb_2312-80 gbk x-gbk chinese csgb2312 csiso58gb231280 iso-ir-58"},
    {"Big5-HKSCS", "big5 cn-big5 csbig5 x-x-big5"},
    {"windows-949", "euc-kr cseuckr"},
};

static const char *converter_name_of(const char *label)
{
    for (size_t i = 0; i < LENGTH_OF(browser_charsets); i++) {
        for (struct slice rest = slice_of(browser_charsets[i].labels); rest.length > 0;) {
            char known[MAX_LABEL_LENGTH];
            snprintf(known, sizeof known, "%.*s", (int)slice_length_before(rest, " "), rest.data);
            slice_split(&rest, ' ');
            if (ucnv_compareNames(label, known) == 0)
                return browser_charsets[i].converter;
        }
    }
    return label;
}

/* Returns NULL for an unknown label. Only an alias is opened, since ICU would take another name for
 * that of a file. */
static UConverter *open_label(struct slice label)
{
    char name[MAX_LABEL_LENGTH];
    label = slice_trim(label);
    if (label.length == 0 || label.length >= sizeof name)
        return NULL;
    snprintf(name, sizeof name, "%.*s", SLICE_ARGS(label));
    UErrorCode error = U_ZERO_ERROR;
    const char *alias = converter_name_of(name);
    return ucnv_countAliases(alias, &error) > 0 ? ucnv_open(alias, &error) : NULL;
}

/* Opens the X of `name=X` or `name="X"`, in a Content-Type or an XML declaration. */
static UConverter *open_parameter(struct slice text, const char *name)
{
    for (size_t length = strlen(name); text.length > length; text = slice_from(text, 1)) {
        if (strncasecmp(text.data, name, length) != 0)
            continue;
        struct slice value = slice_trim(slice_from(text, length));
        if (!slice_starts_with(value, "="))
            continue;
        value = slice_trim(slice_from(value, 1));
        value = slice_from(value, value.length > 0 && is_one_of(value.data[0], "\"'"));
        return open_label((struct slice){value.data, slice_length_before(value, "\"';, \t")});
    }
    return NULL;
}

static UConverter *open_meta(const GumboElement *meta)
{
    const GumboAttribute *charset = gumbo_get_attribute(&meta->attributes, "charset");
    const GumboAttribute *field = gumbo_get_attribute(&meta->attributes, "http-equiv");
    const GumboAttribute *content = gumbo_get_attribute(&meta->attributes, "content");
    if (charset)
        return open_label(slice_of(charset->value));
    if (field && content && strcasecmp(field->value, "content-type") == 0)
        return open_parameter(slice_of(content->value), "charset");
    return NULL;
}

/* Gumbo is given the one tag alone, since a whole page can cost it much time and memory. */
static UConverter *open_meta_tag(struct slice tag)
{
    GumboOptions options = kGumboDefaultOptions;
    options.max_errors = 0;
    GumboOutput *output = gumbo_parse_with_options(&options, tag.data, tag.length);
    const GumboNode *head = output->root->v.element.children.data[0];
    const GumboVector *children = &head->v.element.children;
    const GumboNode *meta = children->length > 0 ? children->data[0] : NULL;
    UConverter *converter =
        meta && meta->type == GUMBO_NODE_ELEMENT ? open_meta(&meta->v.element) : NULL;
    gumbo_destroy_output(&options, output);
    return converter;
}

/* Returns `text` up to the end of the first `ending`, or all of it. */
static struct slice up_to(struct slice text, const char *ending)
{
    const char *found = memmem(text.data, text.length, ending, strlen(ending));
    return found ? slice_between(text.data, found + strlen(ending)) : text;
}

static UConverter *open_markup(struct slice html)
{
    UConverter *converter = NULL;
    struct slice rest = {html.data, MIN(html.length, MAX_PRESCAN_BYTES)};
    for (slice_split(&rest, '<'); rest.length > 5 && !converter; slice_split(&rest, '<')) {
        struct slice tag = {rest.data - 1, MIN(rest.length + 1, MAX_META_BYTES)};
        if (slice_starts_with(rest, "!--"))
            scan_past(&rest, "-->");
        else if (strncasecmp(rest.data, "meta", 4) == 0 && is_one_of(rest.data[4], " \t\r\n/"))
            converter = open_meta_tag(up_to(tag, ">"));
    }
    if (!converter && slice_starts_with(html, "<?xml"))
        converter = open_parameter(up_to(html, ">"), "encoding");
    /* Markup that could be read as ASCII is not in UTF-16, whatever it says. */
    if (converter && ucnv_getMinCharSize(converter) > 1) {
        ucnv_close(converter);
        return open_label(slice_of("UTF-8"));
    }
    return converter;
}

/* Moves `body` past its byte order mark, if it has one. */
static UConverter *open_byte_order_mark(struct slice *body)
{
    static const char *const marks[][2] = {
        {"\xef\xbb\xbf", "UTF-8"}, {"\xff\xfe", "UTF-16LE"}, {"\xfe\xff", "UTF-16BE"}};
    for (size_t i = 0; i < LENGTH_OF(marks); i++) {
        if (slice_starts_with(*body, marks[i][0])) {
            *body = slice_from(*body, strlen(marks[i][0]));
            return open_label(slice_of(marks[i][1]));
        }
    }
    return NULL;
}

/* A few stray bytes, or a character that was cut off, do not outweigh the rest of a page. */
static bool is_mostly_utf8(struct slice bytes)
{
    size_t sound = 0;
    size_t malformed = 0;
    while (bytes.length > 0) {
        size_t length = utf8_character_length(bytes);
        sound += length > 1;
        malformed += length == 0;
        bytes = slice_from(bytes, MAX(length, 1));
    }
    return sound >= malformed;
}

/* Many servers, `files` among them, call every page UTF-8. That is ignored if it cannot be true. */
static UConverter *open_content_type(struct slice parameters, struct slice body)
{
    UConverter *converter = open_parameter(parameters, "charset");
    if (!converter || ucnv_getType(converter) != UCNV_UTF8 || is_mostly_utf8(body))
        return converter;
    ucnv_close(converter);
    return NULL;
}

static bool convert(UConverter *converter, struct slice body, struct text *out)
{
    UErrorCode error = U_ZERO_ERROR;
    UConverter *utf8 = ucnv_open("UTF-8", &error);
    UChar pivot[1024];
    UChar *pivot_source = pivot;
    UChar *pivot_target = pivot;
    const char *source = body.data;
    for (bool is_more = utf8 != NULL; is_more; is_more = error == U_BUFFER_OVERFLOW_ERROR) {
        char piece[16384];
        char *end = piece;
        error = U_ZERO_ERROR;
        ucnv_convertEx(utf8, converter, &end, piece + sizeof piece, &source,
                       body.data + body.length, pivot, &pivot_source, &pivot_target,
                       pivot + LENGTH_OF(pivot), false, true, &error);
        text_add(out, slice_between(piece, end));
    }
    ucnv_close(utf8);
    return U_SUCCESS(error) && !out->failed;
}

bool charset_decode(struct slice body, struct slice content_type, struct text *out)
{
    if (body.length == 0)
        return true;
    struct slice parameters = content_type;
    bool is_plain = slice_is_any_case(slice_trim(slice_split(&parameters, ';')), "text/plain");
    UConverter *converter = open_byte_order_mark(&body);
    if (!converter)
        converter = open_content_type(parameters, body);
    if (!converter && !is_plain)
        converter = open_markup(body);
    if (!converter)
        converter = open_label(slice_of(is_mostly_utf8(body) ? "UTF-8" : "windows-1252"));
    bool is_done = converter && convert(converter, body, out);
    ucnv_close(converter);
    return is_done;
}
