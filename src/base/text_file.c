#include "base/text_file.h"

#include <iconv.h>

#include "base/utf8.h"

bool text_file_is_utf16(struct slice bytes)
{
    return slice_starts_with(bytes, "\xff\xfe") || slice_starts_with(bytes, "\xfe\xff");
}

/* iconv takes the byte order from the mark. Two bytes of UTF-16 become at most three of UTF-8. */
static bool convert_from_utf16(struct text *text)
{
    struct text utf16 = *text;
    *text = (struct text){0};
    text_add_repeated(text, '\0', utf16.length / 2 * 3);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    char *in = utf16.data;
    char *out = text->data;
    size_t unused = text->length;
    bool is_open = (intptr_t)converter != -1;
    bool ok = is_open && !text->failed && iconv(converter, &in, &utf16.length, &out, &unused) == 0;
    text_truncate(text, text->length - unused);
    if (is_open)
        iconv_close(converter);
    text_free(&utf16);
    return ok;
}

const char *text_file_convert(struct text *text)
{
    bool ok = text->failed || !text_file_is_utf16(text_slice(text)) || convert_from_utf16(text);
    if (text->failed)
        return "it does not fit in memory";
    struct slice rest = utf8_skip_bom(text_slice(text));
    if (rest.length < text->length)
        memmove(text->data, rest.data, rest.length);
    text_truncate(text, rest.length);
    return ok ? NULL : "it starts as UTF-16 but is not valid UTF-16; save it as UTF-8";
}

const char *text_file_decode(struct text *text)
{
    const char *fault = text_file_convert(text);
    if (!fault && strlen(text_string(text)) < text->length)
        return "it holds a NUL byte, as a workbook, an archive, a mix of "
               "encodings, " UNREAD_ENCODINGS " does; save it as plain text in UTF-8";
    return fault;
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
