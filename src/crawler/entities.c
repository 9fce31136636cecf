#include "crawler/entities.h"

#include <ctype.h>

#include "base/scan.h"

#define FIRST_LATIN 0xa0
#define LAST_CHARACTER 0x10ffff
#define REPLACEMENT 0xfffd

static const struct {
    const char *name;
    char character;
    bool semicolon_is_optional; /* valid without its semicolon */
} punctuation[] = {
    {"amp", '&', true},     {"AMP", '&', true},       {"lt", '<', true},      {"LT", '<', true},
    {"gt", '>', true},      {"GT", '>', true},        {"quot", '"', true},    {"QUOT", '"', true},
    {"Tab", '\t', false},   {"NewLine", '\n', false}, {"excl", '!', false},   {"num", '#', false},
    {"dollar", '$', false}, {"percnt", '%', false},   {"apos", '\'', false},  {"lpar", '(', false},
    {"rpar", ')', false},   {"ast", '*', false},      {"plus", '+', false},   {"comma", ',', false},
    {"period", '.', false}, {"sol", '/', false},      {"colon", ':', false},  {"semi", ';', false},
    {"equals", '=', false}, {"quest", '?', false},    {"commat", '@', false}, {"lsqb", '[', false},
    {"bsol", '\\', false},  {"rsqb", ']', false},     {"lowbar", '_', false}, {"lcub", '{', false},
    {"verbar", '|', false}, {"rcub", '}', false},
};

/* The names of the Latin-1 characters, in order from FIRST_LATIN. Each is valid without its
 * semicolon. */
static const char latin_names[] =
    "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg "
    "plusmn sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest "
    "Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute "
    "Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc "
    "Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute "
    "ecirc euml igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide "
    "oslash ugrave uacute ucirc uuml yacute thorn yuml ";

/* This function and the next two return a code point, or 0 if the text is not a reference. */
static uint32_t code_named(struct slice name, bool has_semicolon)
{
    for (size_t i = 0; i < LENGTH_OF(punctuation); i++) {
        if (slice_is(name, punctuation[i].name))
            return has_semicolon || punctuation[i].semicolon_is_optional ? punctuation[i].character
                                                                         : 0;
    }
    struct slice names = SLICE(latin_names);
    for (uint32_t code = FIRST_LATIN; names.length > 0; code++) {
        if (slice_equal(slice_split(&names, ' '), name))
            return code;
    }
    return 0;
}

static uint32_t parse_named(struct slice *rest)
{
    size_t length = 0;
    while (length < rest->length && isalnum((unsigned char)rest->data[length]))
        length++;
    struct slice name = scan_take(rest, length);
    /* "?a=1&copy=2" is a query, and holds no copyright sign. */
    if (length == 0 || slice_starts_with(*rest, "="))
        return 0;
    return code_named(name, scan_skip(rest, ";"));
}

static uint32_t parse_numbered(struct slice *rest)
{
    bool is_hex = scan_skip(rest, "x");
    struct slice digits = scan_while(rest, is_hex ? "0123456789abcdefABCDEF" : "0123456789");
    if (digits.length == 0)
        return 0;
    scan_skip(rest, ";");
    uint32_t code = 0;
    for (size_t i = 0; i < digits.length && code <= LAST_CHARACTER; i++)
        code = code * (is_hex ? 16 : 10) + hex_digit_value(digits.data[i]);
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code == 0 || code > LAST_CHARACTER || is_surrogate ? REPLACEMENT : code;
}

static void add_utf8(uint32_t code, struct text *out)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text_add_repeated(out, (char)(leads[extra] | code >> (6 * extra)), 1);
    while (extra-- > 0)
        text_add_repeated(out, (char)(0x80 | (code >> (6 * extra) & 0x3f)), 1);
}

void entities_decode(struct slice raw, struct text *out)
{
    text_add(out, scan_until(&raw, "&"));
    while (scan_skip(&raw, "&")) {
        struct slice after = raw;
        uint32_t code = scan_skip(&after, "#") ? parse_numbered(&after) : parse_named(&after);
        if (code != 0)
            raw = after;
        add_utf8(code != 0 ? code : '&', out);
        text_add(out, scan_until(&raw, "&"));
    }
}
