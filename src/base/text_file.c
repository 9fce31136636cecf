#include "base/text_file.h"

#include <errno.h>
#include <iconv.h>

#include "base/utf8.h"

/* A file starts with a byte order mark or with ASCII, so its first bytes tell (YAML 1.2, 5.2). */
const char *text_file_wide_encoding(struct slice bytes)
{
    if (bytes.length < 2)
        return NULL;
    const unsigned char *b = (const unsigned char *)bytes.data;
    bool has_four = bytes.length >= 4;
    if (b[0] == 0 && b[1] == 0)
        return has_four && (b[2] || b[3]) ? "UTF-32BE" : NULL;
    if (b[0] == 0 || (b[0] == 0xfe && b[1] == 0xff))
        return "UTF-16BE";
    if (b[1] == 0 || (b[0] == 0xff && b[1] == 0xfe))
        return has_four && b[2] == 0 && b[3] == 0 ? "UTF-32LE" : "UTF-16LE";
    return NULL;
}

static bool convert_from(const char *encoding, struct text *text)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    struct text converted = {0};
    char *in = text->data;
    size_t in_left = text->length;
    bool ok = true;
    while (ok && in_left > 0) {
        char buffer[16384];
        char *out = buffer;
        size_t out_left = sizeof buffer;
        ok = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1 || errno == E2BIG;
        text_add(&converted, slice_between(buffer, out));
    }
    iconv_close(converter);
    text_free(text);
    *text = converted;
    return ok;
}

bool text_file_convert(struct text *text)
{
    const char *encoding = text_file_wide_encoding(text_slice(text));
    if (text->failed || (encoding && !convert_from(encoding, text)))
        return false;
    struct slice rest = utf8_skip_bom(text_slice(text));
    if (text->data && rest.length < text->length) {
        memmove(text->data, rest.data, rest.length);
        text_truncate(text, rest.length);
    }
    return !text->failed;
}

const char *text_file_decode(struct text *text)
{
    if (!text_file_convert(text))
        return text->failed ? "it does not fit in memory"
                            : "it starts as UTF-16 or UTF-32 but is damaged; save it as UTF-8";
    if (strlen(text_string(text)) < text->length)
        return "it holds a NUL byte, as a workbook, an archive or a mix of encodings does; save it "
               "as plain text in UTF-8";
    return NULL;
}

static size_t line_end_length(struct slice bytes)
{
    static const char *const ends[] = {"\n", "\r\n", "\r", "\xc2\x85", "\u2028", "\u2029"};
    if (bytes.data[0] >= ' ' && bytes.data[0] <= '~')
        return 0;
    for (size_t i = 0; i < LENGTH_OF(ends); i++) {
        if (slice_starts_with(bytes, ends[i]))
            return strlen(ends[i]);
    }
    return 0;
}

struct slice text_file_take_line(struct slice *rest)
{
    struct slice line = {rest->data, 0};
    size_t end = 0;
    while (line.length < rest->length &&
           (end = line_end_length(slice_from(*rest, line.length))) == 0)
        line.length++;
    *rest = slice_from(*rest, line.length + end);
    return line;
}

struct slice text_file_trim(struct slice text)
{
    static const struct slice spaces[] = {SLICE("\u00a0"), SLICE("\u200b"), SLICE("\u202f"),
                                          SLICE("\u3000"), SLICE("\ufeff")};
    size_t before;
    do {
        text = slice_trim(text);
        before = text.length;
        for (const struct slice *space = spaces; space < spaces + LENGTH_OF(spaces); space++) {
            if (slice_starts_with(text, space->data))
                text = slice_from(text, space->length);
            if (text.length >= space->length &&
                slice_equal(slice_from(text, text.length - space->length), *space))
                text.length -= space->length;
        }
    } while (text.length < before);
    return text;
}
