#include "http/escape.h"

#include <stdio.h>

#include "base/utf8.h"
#include "http/segment.h"

#define MAX_ESCAPE_SIZE sizeof "\\ufffd"

struct escaping {
    /* How many bytes at the start of `rest` stay as they are; 0 to escape the first. */
    size_t (*keeps)(struct slice rest, const char *set);
    /* Writes the escape of one byte, and returns its length. */
    size_t (*write)(unsigned char byte, char out[MAX_ESCAPE_SIZE]);
};

static const bool is_unreserved[256] = {
    ['0' ... '9'] = 1, ['A' ... 'Z'] = 1, ['a' ... 'z'] = 1, ['-'] = 1,
    ['.'] = 1,         ['_'] = 1,         ['~'] = 1,
};

static bool is_control(unsigned char byte)
{
    return byte < ' ' || byte == 0x7f;
}

/* Returns the length of the escaped text, and writes it unless `out` is NULL. */
static size_t write_escaped(struct slice text, struct escaping escaping, const char *set, char *out)
{
    size_t length = 0;
    while (text.length > 0) {
        unsigned char byte = text.data[0];
        size_t kept = is_unreserved[byte] ? 1 : escaping.keeps(text, set);
        char buffer[MAX_ESCAPE_SIZE];
        size_t size = kept > 0 ? kept : escaping.write(byte, buffer);
        if (out)
            memcpy(out + length, kept > 0 ? text.data : buffer, size);
        length += size;
        text = slice_from(text, kept > 0 ? kept : 1);
    }
    return length;
}

static inline size_t clean_length(struct slice text, struct escaping escaping, const char *set)
{
    size_t length = 0;
    for (size_t kept = 1; kept > 0 && length < text.length; length += kept)
        kept = is_unreserved[(unsigned char)text.data[length]]
                   ? 1
                   : escaping.keeps(slice_from(text, length), set);
    return length;
}

static struct slice copy_escaped(struct slice text, struct escaping escaping, const char *set,
                                 struct arena *arena)
{
    char *out = arena_take(arena, write_escaped(text, escaping, set, NULL));
    return out ? (struct slice){out, write_escaped(text, escaping, set, out)} : slice_of("");
}

static inline struct slice escape(struct slice text, struct escaping escaping, const char *set,
                                  struct arena *arena)
{
    return clean_length(text, escaping, set) == text.length
               ? text
               : copy_escaped(text, escaping, set, arena);
}

static size_t keeps_listed(struct slice rest, const char *set)
{
    return is_one_of(rest.data[0], set) && (rest.data[0] != '%' || escaped_byte(rest) >= 0);
}

static size_t keeps_unlisted(struct slice rest, const char *set)
{
    return !is_control(rest.data[0]) && (set[0] == '\0' || !is_one_of(rest.data[0], set));
}

static size_t keeps_unlisted_utf8(struct slice rest, const char *set)
{
    return keeps_unlisted(rest, set) ? utf8_character_length(rest) : 0;
}

static size_t write_percent(unsigned char byte, char out[MAX_ESCAPE_SIZE])
{
    static const char digits[] = "0123456789ABCDEF";
    out[0] = '%';
    out[1] = digits[byte / 16];
    out[2] = digits[byte % 16];
    return 3;
}

static size_t write_backslashed(unsigned char byte, char out[MAX_ESCAPE_SIZE])
{
    if (is_control(byte))
        return write_percent(byte, out);
    out[0] = '\\';
    out[1] = (char)byte;
    return 2;
}

static size_t write_entity(unsigned char byte, char out[MAX_ESCAPE_SIZE])
{
    static const char *const names[128] = {
        ['&'] = "amp", ['<'] = "lt", ['>'] = "gt", ['"'] = "quot"};
    if (byte < 128 && names[byte])
        return snprintf(out, MAX_ESCAPE_SIZE, "&%s;", names[byte]);
    /* XML allows neither broken UTF-8 nor most control characters, even as references. */
    if (byte >= 128 || (is_control(byte) && !is_one_of((char)byte, "\t\r\n")))
        return snprintf(out, MAX_ESCAPE_SIZE, "\ufffd");
    return snprintf(out, MAX_ESCAPE_SIZE, "&#%u;", byte);
}

static size_t write_json_escape(unsigned char byte, char out[MAX_ESCAPE_SIZE])
{
    if (byte == '"' || byte == '\\')
        return write_backslashed(byte, out);
    return snprintf(out, MAX_ESCAPE_SIZE, "\\u%04x", byte < 128 ? byte : 0xfffd);
}

struct slice escape_url(struct slice text, const char *kept, struct arena *arena)
{
    return escape(text, (struct escaping){keeps_listed, write_percent}, kept, arena);
}

struct slice escape_header(struct slice text, const char *escaped, struct arena *arena)
{
    return escape(text, (struct escaping){keeps_unlisted, write_percent}, escaped, arena);
}

struct slice escape_quoted(struct slice text, struct arena *arena)
{
    return escape(text, (struct escaping){keeps_unlisted, write_backslashed}, "\"\\", arena);
}

/* The backslash and the backtick could end a string within a script. */
#define HTML_SPECIALS "&<>\"'\\`"

struct slice escape_html(struct slice text, struct arena *arena)
{
    return escape(text, (struct escaping){keeps_unlisted_utf8, write_entity}, HTML_SPECIALS, arena);
}

struct slice escape_html_unquoted(struct slice text, struct arena *arena)
{
    return escape(text, (struct escaping){keeps_unlisted_utf8, write_entity}, HTML_SPECIALS " =/",
                  arena);
}

struct slice escape_json(struct slice text, struct arena *arena)
{
    return escape(text, (struct escaping){keeps_unlisted_utf8, write_json_escape}, "\"\\'`<>",
                  arena);
}

struct slice escape_javascript(struct slice text, struct arena *arena)
{
    return escape(text, (struct escaping){keeps_unlisted_utf8, write_json_escape},
                  " !\"#$%&'()*+,/:;<=>?@[\\]^`{|}", arena);
}
