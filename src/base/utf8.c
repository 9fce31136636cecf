#include "base/utf8.h"

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t utf8_character_length(struct slice bytes)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = bytes.data[0];
    if (first < 0x80)
        return 1;
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first > 0xf4 || bytes.length < length)
        return 0;
    uint32_t code = first & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(bytes.data[i]))
            return 0;
        code = code << 6 | (bytes.data[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

size_t utf8_printable_length(struct slice bytes)
{
    const unsigned char *byte = (const unsigned char *)bytes.data;
    size_t length = utf8_character_length(bytes);
    bool is_c0 = byte[0] < 0x20 || byte[0] == 0x7f;
    bool is_c1 = length == 2 && byte[0] == 0xc2 && byte[1] < 0xa0;
    return is_c0 || is_c1 ? 0 : length;
}

static bool consists_of(struct slice bytes, size_t (*length_of_next)(struct slice))
{
    while (bytes.length > 0) {
        size_t length = length_of_next(bytes);
        if (length == 0)
            return false;
        bytes = slice_from(bytes, length);
    }
    return true;
}

bool utf8_is_valid(struct slice bytes)
{
    return consists_of(bytes, utf8_character_length);
}

bool utf8_is_printable(struct slice bytes)
{
    return consists_of(bytes, utf8_printable_length);
}

size_t utf8_count(struct slice bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < bytes.length; i++)
        count += !is_continuation(bytes.data[i]);
    return count;
}

struct slice utf8_skip(struct slice bytes, size_t count)
{
    for (; count > 0 && bytes.length > 0; count--) {
        do
            bytes = slice_from(bytes, 1);
        while (bytes.length > 0 && is_continuation(bytes.data[0]));
    }
    return bytes;
}

struct slice utf8_skip_bom(struct slice bytes)
{
    static const char bom[] = "\xef\xbb\xbf";
    return slice_from(bytes, slice_starts_with(bytes, bom) ? strlen(bom) : 0);
}
