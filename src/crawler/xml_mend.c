#include "crawler/xml_mend.h"

#include <ctype.h>
#include <libxml/HTMLparser.h>
#include <libxml/chvalid.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/scan.h"
#include "base/utf8.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-"
#define MAX_NAME_LENGTH 40

static struct slice declared_encoding(struct slice rest)
{
    scan_past(&rest, "<?xml");
    rest = scan_past(&rest, "?>");
    scan_past(&rest, "encoding");
    scan_while(&rest, BLANKS "=\"'");
    return scan_while(&rest, NAME_CHARACTERS);
}

/* An editor that saves in another encoding leaves the declaration as it was. So the declaration
 * counts only if the document is not UTF-8. */
struct xml_mender xml_mend_start(struct slice document, struct text *out)
{
    struct slice encoding = utf8_is_valid(document) ? slice_of("") : declared_encoding(document);
    bool is_utf8 = encoding.length == 0 || scan_skip(&encoding, "utf");
    if (!is_utf8)
        text_printf(out, "<?xml version='1.0' encoding='%.*s'?>", SLICE_ARGS(encoding));
    text_add_string(out, "<file>");
    return (struct xml_mender){document, .is_utf8 = is_utf8};
}

static void copy_character(struct xml_mender *mender, struct text *out)
{
    struct slice *rest = &mender->rest;
    size_t length = mender->is_utf8 ? utf8_character_length(*rest) : 1;
    bool is_bad =
        length == 0 || !xmlIsChar_ch((unsigned char)rest->data[0]) ||
        (length == 3 && (slice_starts_with(*rest, "\ufffe") || slice_starts_with(*rest, "\uffff")));
    struct slice character = scan_take(rest, MAX(length, 1));
    if (is_bad)
        text_add_repeated(out, XML_BAD_CHARACTER, 1);
    else
        text_add(out, character);
}

/* Returns the character that a reference such as "#xe9" or "eacute" stands for, or else 0. */
static unsigned long decode_reference(const char *name, bool is_number)
{
    if (!is_number) {
        const htmlEntityDesc *entity = htmlEntityLookup((const xmlChar *)name);
        return entity ? entity->value : 0;
    }
    bool is_hex = tolower(name[0]) == 'x';
    char *end;
    unsigned long code = strtoul(name + is_hex, &end, is_hex ? 16 : 10);
    if (*end != '\0' || end == name + is_hex)
        return 0;
    return xmlIsCharQ(code) ? code : XML_BAD_CHARACTER;
}

/* `rest` is just past an &. An entity that a DTD may have declared is left for libxml2 to report,
 * since its name would otherwise end up in the text. */
static void mend_reference(struct xml_mender *mender, struct text *out)
{
    struct slice after = mender->rest;
    bool is_number = scan_skip(&after, "#");
    struct slice typed = scan_while(&after, NAME_CHARACTERS);
    bool is_closed = typed.length > 0 && scan_skip(&after, ";");
    char name[MAX_NAME_LENGTH];
    snprintf(name, sizeof name, "%.*s", (int)MIN(typed.length, sizeof name - 1), typed.data);
    unsigned long code = is_closed ? decode_reference(name, is_number) : 0;
    if (code == 0) {
        text_add_string(out, is_closed && mender->has_dtd ? "&" : "&amp;");
        return;
    }
    text_printf(out, "&#%lu;", code);
    mender->rest = after;
}

static void leave_out(struct xml_mender *mender, const char *ending, struct text *out)
{
    struct slice skipped = scan_past(&mender->rest, ending);
    for (size_t i = 0; i < skipped.length; i++) {
        if (skipped.data[i] == '\n')
            text_add_string(out, "\n");
    }
}

/* `rest` is just past a <. */
static void mend_markup(struct xml_mender *mender, struct text *out)
{
    struct slice *rest = &mender->rest;
    if (scan_skip(rest, "![CDATA[")) {
        mender->is_in_cdata = true;
        text_add_string(out, "<![CDATA[");
    } else if (scan_skip(rest, "!--")) {
        leave_out(mender, "-->", out);
    } else if (scan_skip(rest, "?")) {
        leave_out(mender, "?>", out);
    } else if (scan_skip(rest, "!")) {
        mender->has_dtd = true;
        leave_out(mender, ">", out);
    } else {
        bool is_bare = rest->length > 0 && is_one_of(rest->data[0], BLANKS DIGITS "=<>-");
        text_add_string(out, is_bare ? "&lt;" : "<");
    }
}

void xml_mend(struct xml_mender *mender, size_t size, struct text *out)
{
    struct slice *rest = &mender->rest;
    while (rest->length > 0 && out->length < size && !out->failed) {
        char next = rest->data[0];
        if (next == ']' && scan_skip(rest, "]]>")) {
            text_add_string(out, mender->is_in_cdata ? "]]>" : "]]&gt;");
            mender->is_in_cdata = false;
        } else if (mender->is_in_cdata || (next != '&' && next != '<')) {
            copy_character(mender, out);
        } else {
            scan_take(rest, 1);
            (next == '&' ? mend_reference : mend_markup)(mender, out);
        }
    }
}
